import shutil

import numpy as np
import pytest

from mmcos.reports.gallery import GALLERY, Find, write_find, write_gallery

ODD = '</script><i>"data" 森 #1?%20.jpg'


@pytest.mark.slow
def test_twenty_thousand_finds_open_from_a_file_a_page_at_a_time(tmp_path):
    playwright = pytest.importorskip('playwright.sync_api', reason='needs playwright')
    chromium = shutil.which('chromium') or shutil.which('chromium-browser') or pytest.skip('needs chromium')
    out, photo = tmp_path / 'out', tmp_path / '森 #1?%20.txt'
    photo.write_text('the photo')
    finds = [Find(f'site{n % 7}/{n}.jpg', str(photo), 50 + n / 500, 1, '') for n in range(19_999)]
    write_find(out, ODD, [(5, 5, 9, 9)], (40, 60), lambda _: np.zeros((40, 60, 3), np.uint8))
    write_gallery(out, [*finds, Find(ODD, str(photo), 99, 2, '2026-05-01')], 30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=['--disable-background-networking'])
        page = browser.new_page(viewport=dict(width=390, height=800))
        page.goto((out / GALLERY).as_uri())
        names, expect = page.locator('figcaption span'), playwright.expect
        expect(page.locator('figcaption').first).to_have_text(f'99.0 {ODD} 2 objects, 2026-05-01')
        page.wait_for_function('() => document.images[0].naturalWidth > 0')
        assert (names.count(), page.locator('i').count()) == (60, 0)
        assert page.evaluate('() => document.documentElement.scrollWidth') == 390
        page.click('#next')
        expect(names.first).to_have_text(finds[-60].name)
        page.fill('#search', 'SITE3/')
        expect(page.locator('h1')).to_have_text('Finds in 20,000 of 30,000 files, 2,857 matching')
        page.click('figure a')
        expect(page.locator('body')).to_have_text('the photo')
