"""The HTML report and the CSV file, as a browser and a spreadsheet read them."""

import base64
import csv
import io
import math
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

import sparsight as ss
from sparsight.evaluation.output.csv_file import cell
from sparsight.evaluation.output.pictures import error_picture
from sparsight.evaluation.report import choose_examples


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    def pictures(self, kind):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [decoded(source) for source in sources if source.startswith(f"data:image/{kind};")]


def decoded(uri):
    return base64.b64decode(uri.partition(",")[2])


def test_the_report_stands_alone_and_names_stay_text(lab, make_model):
    names = ["<script>alert(1)<script>.png", "=1+1.png", "{{ 7*7 }}\n星.png"]
    for number, name in enumerate(names):
        Path(f"photos/{number}.png").rename(Path("photos", name))
    for number in (3, 4):
        Path(f"photos/{number}.png").unlink()
    training = {"minutes": 12.5, "data": "<u>x</u>", "parent": {"minutes": 60, "data": f"{Path.cwd().name}/photos"}}
    model = make_model("net.safetensors", training=training)
    label = r"_$\bad$<u>星"
    found = ss.evaluate("photos", methods=f"wiener,label={label}", models=model, snr=[-5, math.inf], output="out")

    page = Page("out/report.html")
    assert not {"script", "u"} & {tag for tag, _ in page.tags}
    links = [attributes[key] for _, attributes in page.tags for key in ("src", "href") if key in attributes]
    assert all(link.startswith(("data:", "#")) for link in links)
    for text in (*names[:2], r"{{ 7*7 }}\n星.png", label, found.command, "not told the true sigma"):
        assert text in page.text
    assert "12.5 minutes, from <u>x</u>; after 60 minutes" in page.text
    for each in (found.summary[0], found.summary[3]):
        assert f"{each.psnr.mean:.2f} ± {each.psnr.high - each.psnr.mean:.2f}" in page.text
    # Four noise curves, then four distributions a level, less that of chi-squared without noise.
    plots = [list(ElementTree.fromstring(svg).itertext()) for svg in page.pictures("svg+xml")]
    assert [label in texts for texts in plots] == [False] * 4 + [True] * 7
    assert len(page.pictures("png")) == 1 + 3 * (1 + 2 * 3)

    with Path("out/scores.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["image"] for row in csv.DictReader(file)} == {names[0], "'=1+1.png", r"{{ 7*7 }}\n星.png"}


def test_one_exact_image_makes_a_report(lab):
    Image.new("L", (32, 32)).save("photos/0.png")
    ss.evaluate("photos", lab.spider, "dirty", limit=1, give_sigma=True, output="out")
    text = Page("out/report.html").text
    assert "dirty inf 1.000 0.0000 n/a" in text
    assert "no confidence interval" in text
    assert "were told the true sigma" in text


def test_scores_on_a_models_own_training_folder_draw_a_warning(lab, make_model):
    model = make_model("net.safetensors", training={"data": f"{Path.cwd().name}/photos"})
    assert "was trained on a folder named" in ss.evaluate("photos", models=model, limit=1).warnings[0]


@pytest.mark.parametrize("name", ["=a.png", "+a.png", "-a.png", "@a.png", " =a.png", "＝a.png", "'a.png", "1e5", "007"])
def test_what_a_spreadsheet_would_compute_is_marked_as_text(name):
    assert cell(name) == f"'{name}"


@pytest.mark.parametrize(
    ("name", "text"),
    [("1e5.png", "1e5.png"), ("007.png", "007.png"), ("\t=a.png", r"\t=a.png"), ("\udcff.png", r"\udcff.png")],
)
def test_other_names_only_have_their_control_characters_escaped(name, text):
    assert cell(name) == text


def test_the_gallery_shows_the_range_of_difficulty_on_one_error_scale():
    assert list(choose_examples(np.array([[20.0], [math.inf], [5], [30], [10]]))) == [0, 2, 1]
    picture = Image.open(io.BytesIO(decoded(error_picture(np.array([[-5, -0.2, 0, 0.2]]), 0.2))))
    expected = colormaps["RdBu_r"]([0.0, 0.0, 0.5, 1.0], bytes=True)[:, :3]
    np.testing.assert_array_equal(np.asarray(picture.convert("RGB"))[0], expected)
