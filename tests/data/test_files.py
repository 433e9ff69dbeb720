import shutil

from hoi_data.files import atomic, remove_partials


def test_a_killed_writers_own_scratch_file_is_removed(tmp_path):
    live, killed = tmp_path / "live", tmp_path / "killed"
    live.mkdir()
    (live / "weights").write_text("old")
    with atomic(live / "weights") as partial:
        partial.with_name(".tmp4XxSXO").write_text("ne")
        shutil.copytree(live, killed)  # What a kill at this moment would leave.
        partial.write_text("new")
    remove_partials(killed)
    assert {file.name: file.read_text() for file in killed.iterdir()} == {"weights": "old"}
    assert {file.name: file.read_text() for file in live.iterdir()} == {"weights": "new"}
