import pytest


def test_the_package_is_named_after_its_folder(command, tmp_path):
    status, output = command("new-plugin", "My Plug-ins")
    assert status == 0 and "experiment=my_plug_ins" in output and "My Plug-ins[test]'" in output
    files = [file for file in (tmp_path / "My Plug-ins").rglob("*") if file.is_file()]
    assert tmp_path / "My Plug-ins/src/my_plug_ins/conf/experiment/my_plug_ins.yaml" in files
    assert not [file for file in files if "PACKAGE" in str(file) + file.read_text()]


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("3d", "gives no name"),
        ("class", "gives no name"),
        ("numpy", "a module called"),
        ("detection", "a config called"),
    ],
)
def test_a_name_that_cannot_work_is_refused_until_another_is_given(command, tmp_path, folder, message):
    status, output = command("new-plugin", folder)
    assert status == 1 and message in output and not (tmp_path / folder).exists()
    assert command("new-plugin", folder, "--name", "mine")[0] == 0


def test_nothing_is_overwritten(command, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/README.md").write_text("mine")
    status, output = command("new-plugin", "mine")
    assert status == 1 and "not an empty folder" in output and (tmp_path / "mine/README.md").read_text() == "mine"
