"""The built site, served from a sub-path on loopback, in headless Chromium."""

import json
import re
import shutil
import subprocess
import sys
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urljoin, urlsplit

import jupytext
import pytest
from bs4 import BeautifulSoup
from conftest import ROOT
from playwright.sync_api import expect, sync_playwright

from jax_cookbook._spec.recipes import all_recipes

SITE = ROOT / "site"
PREFIX = "/some/folder/"
PAGES = [
    path.parent.relative_to(SITE).as_posix() + "/" for path in sorted(SITE.rglob("index.html"))
]
RECIPES = {recipe.id: recipe for recipe in all_recipes()}
CHARTS = ["overview/", "recipes/memory/remat/", "recipes/jit/jit-whole-step/"]


class UnderPrefix(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return super().translate_path(
            path.removeprefix(PREFIX) if path.startswith(PREFIX) else "absent"
        )

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module", autouse=True)
def home():
    assert PAGES, "there is no site/: run nox -s docs first"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(UnderPrefix, directory=SITE)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser, home):
    """Fails the test on a console error, a failed request, or a request that leaves the site."""
    problems, contexts = [], []

    def refuse(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    def opened(path="", **options):
        contexts.append(
            browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
        )
        contexts[-1].route(lambda url: not url.startswith(home), refuse)
        page = contexts[-1].new_page()
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on(
            "response", lambda response: response.status >= 400 and problems.append(response.url)
        )
        page.goto(home + path)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert problems == []


@cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_from_the_home_page_to_a_fix_whose_copied_code_runs(open_page, tmp_path):
    page = open_page()
    page.get_by_role("link", name="Those with a new input size").click()
    expect(page.locator("h1")).to_contain_text("Pad inputs to a few shapes")
    page.locator("article [data-clipboard-target]").first.click()
    copied = page.evaluate("navigator.clipboard.readText()")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the code").click()
    assert (
        copied.strip()
        == download.value.path().read_text().strip()
        == RECIPES["bucket-shapes"].code.strip()
    )
    use = "\nprint(embed_in_buckets(dict(table=jnp.eye(3), layers=[]), [np.array([0, 2])])[0])"
    done = subprocess.run(
        [sys.executable, "-I", "-c", copied + use], capture_output=True, text=True
    )
    assert done.stdout == "[0.5 0.  0.5]\n", done.stderr


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("recompile", "recipes/recompilation/"),
        ("OOM", "recipes/memory/"),
        ("RESOURCE_EXHAUSTED", "jit-saves-memory"),
        ("ConcretizationTypeError", "metrics-without-sync"),
        ("Constant folding an instruction is taking", "pass-data-as-argument"),
        ("Very slow compile", "scan-long-loops"),
        ("Some donated buffers were not usable", "donate-buffers"),
        ("soft_pmap", "questions"),
        ("noinline", "questions"),
        ("Pallas", "questions"),
        ("Perfetto", "tutorials/profiling"),
    ],
)
def test_search_puts_the_answer_among_its_first_results(open_page, typed, wanted):
    page = open_page()
    page.locator("[data-md-component=search-query]").click()
    expect(page.locator(".md-search-result__meta")).to_have_text(
        "Type to start searching", timeout=60_000
    )
    page.keyboard.insert_text(typed)
    page.keyboard.press("End")
    expect(page.locator(".md-search-result__meta")).to_contain_text("matching", timeout=30_000)
    links = page.locator(".md-search-result__item > a:first-child").evaluate_all(
        "all => all.map(a => a.href)"
    )
    assert any(wanted in link for link in links[:5]), links[:5]


def brightness(colour):
    channels = [float(part) / 255 for part in re.findall(r"[\d.]+", colour)[:3]]
    return 0.05 + sum(
        weight * each**2.2 for weight, each in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("path", CHARTS)
def test_charts_can_be_read_in_both_themes(open_page, scheme, path):
    page = open_page(path, color_scheme=scheme)
    ground = brightness(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (ground > 0.5) == (scheme == "light")
    inks = page.locator(".chart text, .chart use[style*='fill: var(--chart-point']").evaluate_all(
        "all => [...new Set(all.map(each => getComputedStyle(each).fill))]"
    )
    assert len(inks) > 1
    assert all(max(ground / brightness(ink), brightness(ink) / ground) > 4.5 for ink in inks), inks


def test_the_switch_changes_the_theme(open_page):
    page = open_page(color_scheme="light")
    page.get_by_title("Switch to dark mode").click()
    expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "slate")


def test_no_page_scrolls_sideways_on_a_phone_or_has_an_error(open_page, home):
    page, too_wide = open_page(viewport={"width": 390, "height": 844}), []
    for path in PAGES:
        page.goto(home + path)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        if page.evaluate("document.documentElement.scrollWidth") > 390:
            too_wide.append(path)
    assert too_wide == []


def test_no_link_is_broken():
    links = [
        (path, tag.get("href") or tag["src"])
        for path in PAGES
        for tag in parsed(SITE / path / "index.html").select("a[href], [src], link[rel=stylesheet]")
    ]
    links += [("", url) for url in re.findall(r"\]\((.*?)\)", (SITE / "llms.txt").read_text())]
    broken = set()
    for path, link in links:
        address = urlsplit(urljoin(PREFIX + path, link))
        if address.scheme:
            continue
        target = SITE / unquote(address.path).removeprefix(PREFIX)
        target = target / "index.html" if target.is_dir() else target
        if not (
            target.is_file()
            and (not address.fragment or unquote(address.fragment) in ids_in(target))
        ):
            broken.add((path, link))
    assert broken == set()


@cache
def ids_in(path):
    return {tag["id"] for tag in parsed(path).select("[id]")}


def test_every_picture_has_a_text_alternative_and_no_page_names_the_builders_folders():
    for path in PAGES:
        article = parsed(SITE / path / "index.html").article
        assert all(each.get("alt") for each in article.select("img")), path
        assert all(each.get("aria-label") for each in article.select(".chart > svg")), path
        assert not [
            each for each in (str(ROOT), sys.prefix, "ipykernel_") if each in article.text
        ], path


@pytest.mark.parametrize(
    "source", sorted(ROOT.glob("docs/tutorials/*.py")), ids=lambda path: path.stem
)
def test_a_tutorial_was_executed_and_can_be_downloaded(open_page, source):
    page = open_page(f"tutorials/{source.stem}/")
    expect(page.locator(".cell-output").first).to_contain_text("Device")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the notebook").click()
    notebook = jupytext.reads(download.value.path().read_text(encoding="utf-8"), "ipynb")
    assert [cell.source for cell in notebook.cells] == [
        cell.source for cell in jupytext.read(source).cells
    ]


def test_zensical_builds_the_same_pages_with_their_figures(tmp_path):
    for folder in ("docs", "recipes", "src", "benchmarks", "build/generated"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    # It does not know the notebooks, so a strict build would stop at the links to them.
    config = (ROOT / "mkdocs.yml").read_text().replace("strict: true", "strict: false")
    (tmp_path / "mkdocs.yml").write_text(config)
    subprocess.run([sys.executable, "-m", "zensical", "build"], cwd=tmp_path, check=True)
    for path in [each for each in PAGES if not each.startswith("tutorials/")]:
        ours, theirs = (
            parsed(root / path / "index.html").article for root in (SITE, tmp_path / "site")
        )
        for part in (".chart > svg", ".verdict", "table", "h2, h3"):
            assert len(theirs.select(part)) == len(ours.select(part)), (path, part)


def test_every_released_url_is_still_served():
    surface = json.loads((ROOT / "tests/data/released/surface.json").read_text())
    paths = [*(f"{page}index.html" for page in surface["pages"]), *surface["files"]]
    assert [path for path in paths if not (SITE / path).is_file()] == []
