import json

import pytest

from tests.support import write_network
from workbench import InputError
from workbench.data.class_names import read_class_names
from workbench.network.signature import Signature
from workbench.network.tensors import TensorInfo


def giving(*shape, dtype="float32"):
    return lambda: Signature(inputs=(), outputs=(TensorInfo(name="y", dtype=dtype, shape=shape),))


@pytest.mark.parametrize(
    "content",
    [
        b"tench, Tinca\r\ncaf\xc3\xa9\r\n\r\n",
        "tench, Tinca\ncafé".encode("utf-16"),
        '\ufeffindex,name\n1,café\n0,"tench, Tinca"'.encode(),
        "1: tench, Tinca\n2: café".encode(),
        "tench, Tinca\ncafé\n".encode("cp1252"),
        'name\r\n"tench, Tinca",\r\ncafé,\r\n,\r\n'.encode(),
        '"tench, Tinca",café'.encode(),
        "0 tench, Tinca\n1 café".encode(),
        "Classes of May\n\nname;id;\ncafé;1;\ntench, Tinca;0;".encode(),
        '"index","mid","display_name"\n"0","/m/1","tench, Tinca"\n"1","/m/2","café"'.encode(),
        '```csv\n0,"tench, Tinca"\n1,café\n```\n'.encode(),
        '["tench, Tinca", "café"]'.encode(),
        "{0: 'tench, Tinca',\n 1: 'café'}".encode(),
        '{"id2label": {"1": "café", "0": "tench, Tinca"}, "depth": 5}'.encode(),
        '{"0": ["n01", "tench, Tinca"], "1": ["n02", "café"]}'.encode(),
    ],
)
def test_the_usual_files_are_read(tmp_path, content):
    (tmp_path / "names").write_bytes(content)
    assert read_class_names(tmp_path / "names", giving(1, 2)) == ("tench, Tinca", "café")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no class names"),
        (b"cat\n\ndog", "no name for class 1"),
        (b"0,cat\n2,dog", "no name for class 1"),
        (b"0,cat\n1,dog\n1,cow", "two names for class 1"),
        (b"[1, 2]", "no name for class 0"),
        (b'{"0": ', "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x10\xff", "not text"),
    ],
)
def test_a_file_that_would_shift_or_lose_a_name_is_refused(tmp_path, content, message):
    (tmp_path / "names").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_class_names(tmp_path / "names")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ("Käfer", "Vögel", "Kröte", "Straße")),
        ("cp1251", ("кошка", "собака", "лошадь")),
        ("shift_jis", ("飛行機", "自動車", "トラック")),
        ("utf-16-le", ("cat", "dog", "horse")),
    ],
)
def test_names_in_the_encodings_of_windows(tmp_path, encoding, names):
    (tmp_path / "names").write_bytes("\r\n".join(names).encode(encoding))
    assert read_class_names(tmp_path / "names") == names


def test_names_that_begin_with_numbers_keep_them(tmp_path):
    (tmp_path / "names").write_text("1 euro\n2 euro\n")
    assert read_class_names(tmp_path / "names") == ("1 euro", "2 euro")


def test_a_first_name_in_brackets_is_no_json(tmp_path):
    (path := tmp_path / "names.txt").write_text("[blank]\na\nb\n")
    assert read_class_names(path) == ("[blank]", "a", "b")


@pytest.mark.parametrize("first", ["name", "Label", "class", "category name"])
def test_the_number_of_classes_tells_a_heading_from_a_class(tmp_path, first):
    (path := tmp_path / "names.txt").write_text(f"{first}\ndate\ntotal\n")
    for shape in (("batch", 3), (1, 3, 32, 32), (1, 128, 3)):
        assert read_class_names(path, giving(*shape)) == (first, "date", "total")
    for shape in (("batch", 2), (1, 1)):
        assert read_class_names(path, giving(*shape)) == ("date", "total")
    for unknown in (None, giving(1, 84, 8400), giving(1, dtype="int64")):
        with pytest.raises(InputError, match="could be a heading or a class"):
            read_class_names(path, unknown)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ("żaba", "koń")),
        ("cp1250", ("ló", "őz")),
        ("cp1252", ("cão", "pão")),
        ("cp1252", ("får", "räv")),
        ("cp1254", ("kuş", "ağaç")),
        ("cp1253", ("γάτα", "όχι")),
        ("cp932", ("猫", "犬")),
        ("gbk", ("猫", "狗")),
    ],
)
def test_a_few_words_in_a_code_page_are_right_or_refused(tmp_path, encoding, names):
    (path := tmp_path / "names.txt").write_bytes("\r\n".join(names).encode(encoding))
    try:
        assert read_class_names(path) == names
    except InputError as error:
        assert "is not in UTF-8" in error.problem and "Save it in UTF-8" in error.fix
    for text in ("\n".join(names), json.dumps(names)):
        path.write_text(text, "utf-8")
        assert read_class_names(path) == names


def test_a_project_takes_a_first_class_called_label_by_its_networks_outputs(tmp_path, workspace):
    workspace.set_source(write_network(tmp_path / "n.onnx", "g (float[N,3] x) => (float[N,3] y) { y = Softmax(x) }"))
    for lines in ("label\nbox\ncap\n", "name\nlabel\nbox\ncap\n"):
        (tmp_path / "names.txt").write_text(lines)
        assert workspace.set_class_names(tmp_path / "names.txt").result() == ("label", "box", "cap")
