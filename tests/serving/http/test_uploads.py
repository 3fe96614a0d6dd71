import asyncio

from starlette.requests import Request

from serving.http import uploads


def test_a_body_goes_to_disk_as_it_arrives_whatever_length_it_claims(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    audio = bytes(range(256)) * 20_000
    body = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + audio + b"\r\n--x--\r\n"
    starts, unwritten_bytes = iter(range(0, len(body), 100_000)), []

    async def receive():
        start = next(starts)
        unwritten_bytes.append(start - next(tmp_path.iterdir()).stat().st_size)
        return {"type": "http.request", "body": body[start : start + 100_000], "more_body": start + 100_000 < len(body)}

    async def spooled():
        headers = [(b"content-type", b"multipart/form-data; boundary=x"), (b"content-length", b"10")]
        async with uploads.spool(Request({"type": "http", "headers": headers}, receive), 10**7) as upload:
            return upload.path.read_bytes()

    assert asyncio.run(spooled()) == audio and max(unwritten_bytes) < 2 * uploads.HELD_BYTES
