import http.client
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import sparsight as ss
from sparsight.live.viewer import serve

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture
def results(photograph):
    camera = ss.SinglePixel(shape=(16, 32), count=200)
    imager, truth = ss.Reconstructor(camera, "wiener"), photograph((16, 32))
    return [imager(ss.simulate(camera, scene, 20, seed=0)) for scene in (truth, truth[::-1])]


@pytest.mark.parametrize(("name", "status"), [("localhost", 200), ("127.0.0.1", 200), ("rebound.example", 403)])
def test_it_answers_only_to_its_own_names(results, name, status):
    with serve("127.0.0.1", 0) as viewer:
        viewer.show(0, results[0])
        connection = http.client.HTTPConnection(urlsplit(viewer.url).netloc)
        connection.request("GET", "/frame", headers={"Host": name})
        with connection.getresponse() as response:
            assert response.status == status
        connection.close()


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
def test_the_page_shows_pauses_and_saves_and_other_origins_cannot_read_it(results):
    with serve("127.0.0.1", 0) as viewer, serve("127.0.0.1", 0) as other, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page()
        page.goto(viewer.url)
        viewer.show(7, results[0])
        expect(page.locator("#number")).to_have_text("7", timeout=30_000)
        assert float(page.inner_text("#chi2")) == pytest.approx(results[0].chi2, rel=0.01)
        pixels = page.evaluate("[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 32, 16).data]")
        assert np.corrcoef(pixels[::4], results[0].image.ravel())[0, 1] > 0.99
        expect(page.locator("#std")).to_be_visible()

        page.click("#pause")
        viewer.show(8, results[1])
        page.wait_for_timeout(200)
        with page.expect_download() as download:
            page.click("#save")
        assert np.array_equal(np.load(download.value.path()), results[0].image)
        page.click("#pause")
        expect(page.locator("#number")).to_have_text("8", timeout=30_000)

        # The other server's own policy would stop the request before it could test this one's.
        stranger = browser.new_page(bypass_csp=True)
        stranger.goto(other.url)
        attempt = "url => fetch(url).then(response => response.status, () => 'blocked')"
        assert [stranger.evaluate(attempt, each.url + "frame") for each in (other, viewer)] == [204, "blocked"]
        browser.close()
