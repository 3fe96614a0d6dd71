"""`transcribe profile`"""

from serving.cli.shared import SettingFlags, open_transcriber


def profile(*, model: str = "parakeet", settings: SettingFlags = None) -> None:
    """Show the memory that a model needs, and how many windows fit at once.

    Parameters
    ----------
    model
        A short name, a hub id or a folder. Of auto, only the model that stays loaded counts.
    """
    with open_transcriber(model, settings) as transcriber:
        plan = transcriber.memory
    for label, size in (
        ("Budget", plan.budget_bytes),
        ("  program and weights", plan.resident_bytes),
        ("  peak of one step", plan.working_bytes),
        ("  audio in flight", plan.audio_bytes),
        ("  pages, used as needed", plan.page_bytes),
        ("Pages for one full window", plan.window_bytes),
        ("Smallest budget", plan.needed_bytes),
    ):
        print(f"{label:<28}{size / 10**6:>8,.0f} MB")
    if transcriber.models:
        print(f"{'Full windows that fit':<28}{plan.windows:>8,}")
