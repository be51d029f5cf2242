import io
import json
import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image
from support import ROOT, mixed_network, model_of, portrait

from sparsight import Classifier, Detector, Run, SparsightError, load_model
from sparsight.runtime import units
from sparsight.runtime.files import read_toml
from sparsight.runtime.media.images import images_in, read_image, to_grey


def rezipped(content, change):
    """With valid checksums, so that the damage reaches our own checks."""
    source, buffer = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return buffer.getvalue()


def test_a_model_comes_back_whole_and_is_not_replaced_unasked(tmp_path):
    model, path = model_of(mixed_network(0), labels=("nein", "Gesicht \u00e4")), tmp_path / "m"
    model.save(path)
    model.save(path)
    assert load_model(path).to_bytes() == model.to_bytes() and load_model(path).card == model.card
    with pytest.raises(SparsightError, match="--force"):
        model_of(mixed_network(1)).save(path)
    assert [file.name for file in tmp_path.iterdir()] == ["m"] and path.read_bytes() == model.to_bytes()


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "m").write_bytes(
        rezipped(load_model("face").to_bytes(), lambda name, data: data.replace(b'"version":', b'"version":9'))
    )
    with pytest.raises(SparsightError, match="upgrade"):
        load_model(tmp_path / "m")


def mutated_header(data, rng):
    header = json.loads(data)
    node = header
    while True:
        key = rng.choice(list(node)) if isinstance(node, dict) else rng.integers(len(node))
        if not isinstance(node[key], dict | list) or not node[key] or rng.random() < 0.1:
            node[key] = [0, 1, 2, 4, -1, 3, 64, 255, 10**9, 10**30, 0.5, 1e-9, 1e300, None, "car", [], True][
                rng.integers(17)
            ]
            return json.dumps(header)
        node = node[key]


@pytest.mark.parametrize(
    "kind",
    ["classifier", "car-cascade", "face", "run", "1/detector.sparsight", "2/detectors/run.zip", "1/growth/run.zip"],
)
def test_a_damaged_file_is_refused_or_runs_safely(kind, tmp_path, run_folder):
    rng, image, path, outcomes = np.random.default_rng(0), portrait()[60:180, 160:290], tmp_path / "run.zip", set()
    if "/" in kind:
        content = (ROOT / "tests/released" / kind).read_bytes()
    elif kind == "run":
        content = (run_folder / "run.zip").read_bytes()
    else:
        content = (model_of(mixed_network(0)) if kind == "classifier" else load_model(kind)).to_bytes()

    def scrambled(data):
        data = bytearray(data)
        data[rng.integers(len(data))] = rng.integers(256)
        return bytes(data[: rng.integers(len(data))] if rng.random() < 0.1 else data)

    for attempt in range(300):
        part = rng.choice(zipfile.ZipFile(io.BytesIO(content)).namelist()) if attempt % 3 == 1 else "header.json"
        damage = scrambled if attempt % 3 == 1 else lambda data: mutated_header(data, rng)
        changed = rezipped(content, lambda name, data, part=part, damage=damage: damage(data) if name == part else data)
        path.write_bytes(changed if attempt % 3 else scrambled(content))
        try:
            model = (run := Run.load(tmp_path)).model(run.front[0]) if "run" in kind else load_model(path)
            Detector(model).detect(image) if model.scans_frames else Classifier(model).classify(image)
            outcomes.add("ran")
        except SparsightError:
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}


def test_every_way_to_save_a_picture_gives_its_pixels(tmp_path):
    grey = portrait()[:60, :90]
    plain, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    plain.save(tmp_path / "Gr\u00f6\u00dfe \u9854.PNG")
    plain.convert("RGBA").save(tmp_path / "alpha.png")
    plain.convert("LA").save(tmp_path / "grey alpha.png")
    plain.convert("P").save(tmp_path / "palette.png")
    plain.convert("RGB").save(tmp_path / "colour.bmp")
    Image.fromarray(np.rot90(grey)).save(tmp_path / "phone.jpg", exif=turned, quality=100)
    cv2.imwrite(str(tmp_path / "deep.tiff"), grey.astype(np.uint16) * 257)
    (tmp_path / ".DS_Store").write_text("x")
    (tmp_path / "._alpha.png").write_text("x")
    (tmp_path / "Thumbs.db").write_text("x")
    assert len(images_in(tmp_path)) == 7
    for path in images_in(tmp_path):
        assert np.abs(to_grey(read_image(path)).astype(int) - grey).max() <= 2 * (path.suffix == ".jpg"), path


def test_twelve_bits_stored_in_sixteen_keep_their_detail(tmp_path):
    grey = portrait()
    cv2.imwrite(str(tmp_path / "sensor.png"), grey.astype(np.uint16) << 4)
    assert (to_grey(read_image(tmp_path / "sensor.png")) == grey).all()


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_truncated_picture_is_named(tmp_path, suffix):
    content = cv2.imencode(suffix, portrait())[1].tobytes()
    (tmp_path / f"cut{suffix}").write_bytes(content[: len(content) // 2])
    with pytest.raises(SparsightError, match=f"cut{suffix}"):
        read_image(tmp_path / f"cut{suffix}")


def test_a_huge_picture_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (30_000, 30_000)).save(tmp_path / "huge.png")
    with pytest.raises(SparsightError, match="limit"):
        read_image(tmp_path / "huge.png")


def test_quantities():
    assert [units.parse_time(text) for text in ("400ns", "2us", "2 \u00b5s", "0.5ms")] == [400, 2000, 2000, 5e5]
    assert [units.parse_bytes(text) for text in ("16kB", "16KiB", "100")] == [16_000, 16_384, 100]
    assert units.parse_share("3%") == units.parse_share("0.03") == 0.03
    for parse, text in (
        (units.parse_time, "2"),
        (units.parse_share, "3"),
        (units.parse_bytes, "-1"),
        (units.parse_size, "0x9"),
    ):
        with pytest.raises(SparsightError, match="write it like"):
            parse(text)


@pytest.mark.parametrize(("text", "cause"), [("a = " + "[" * 5000, "recursion"), ("a = 'x'", "Expected `int`")])
def test_a_wrong_toml_file_is_named(text, cause, tmp_path):
    (tmp_path / "given.toml").write_text(text)
    with pytest.raises(SparsightError, match=f"given.toml: .*{cause}"):
        read_toml(tmp_path / "given.toml", dict[str, int])
