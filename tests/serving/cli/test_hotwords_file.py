from tests.recordings import path


def test_the_files_phrases_join_those_of_the_flag(command, tmp_path):
    names = tmp_path / "names.csv"
    names.write_text("Name\r\nNewsPaper\r\n", encoding="utf-16")
    outcome = command(path("garden"), "--model", "tiny", "--hotwords-file", names, "--hotwords", "GarDen")
    assert outcome.status == 0 and "NewsPaper" in outcome.out and "GarDen" in outcome.out


def test_too_long_a_list_is_refused_before_the_model_is_loaded(command, tmp_path):
    names = tmp_path / "names.txt"
    names.write_text("".join(f"name{number}\n" for number in range(20_001)))
    outcome = command(path("garden"), "--model", "tiny", "--hotwords-file", names)
    assert outcome.status == 2 and "20,000 phrases" in outcome.errors[0] and "Model" not in outcome.err
