# The server in a container, for a machine that is mostly idle. It passes `docker compose config`, and has not been run.
#
#     TRANSCRIBE_API_KEY=... docker compose -f deploy/compose.yaml up --build --detach

name: sayso

services:
  sayso:
    build: ..
    image: sayso
    # Any flag of `transcribe serve` can be a variable here.
    environment:
      TRANSCRIBE_API_KEY: ${TRANSCRIBE_API_KEY:?set it to the key that clients are to send}
      TRANSCRIBE_UNLOAD_AFTER: "600"
    ports:
      - 127.0.0.1:8000:8000 # 8000:8000 lets other machines in
    volumes:
      - cache:/home/sayso/.cache
    init: true
    restart: unless-stopped
    stop_grace_period: 130s # longer than --drain-seconds
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

volumes:
  cache:
