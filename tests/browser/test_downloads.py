"""Downloads from the pages of runs and results."""

from msgspec.structs import replace
from playwright.sync_api import expect

from rooflight.api import cache
from rooflight.records.run import Decoding
from tests.browser.driver import button, settle
from tests.reporting.test_fix_result import SYNTHETIC
from tests.workbench.stored import keep, keep_fix


def export(page, label):
    button(page, "Export").click()
    with page.expect_download() as download:
        button(page, label).click()
    page.keyboard.press("Escape")
    return download.value


def test_a_decoders_phases_are_exported_under_different_names(page):
    prefill = keep("decoder", decoding=Decoding("prefill", 48, 0))
    decode = keep("decoder", decoding=Decoding("decode", 1, 48), other_phase=prefill.id)
    page.goto(f"/results?run={decode.id}&view=Run+details")
    assert export(page, "Kernels (CSV)").suggested_filename == "decoder-cpu-as-is-decode-48.csv"
    page.get_by_role("link", name="Open").click()
    page.wait_for_url(f"**/results?run={prefill.id}")
    settle(page)
    assert export(page, "Kernels (CSV)").suggested_filename == "decoder-cpu-as-is-prefill-48.csv"


def test_a_fix_is_exported_and_says_so_when_its_model_is_cleared_under_the_open_page(page):
    _, folder = cache.fill_new_folder("fixed", lambda draft: (draft / "net.onnx").write_bytes(b"synthetic"))
    out = folder / "net.onnx"
    page.goto(f"/results?result={keep_fix(replace(SYNTHETIC, out=str(out), files=(str(out),)), keep('net'))}")
    assert "2.00× faster" in export(page, "Report (Markdown)").path().read_text(encoding="utf-8")
    out.unlink()  # Clearing the whole cache would make the other tests measure their ceilings again.
    button(page, "Download the fixed model").click()
    expect(page.get_by_text("has been cleared from the cache")).to_be_visible()
    expect(button(page, "Make it again")).to_be_visible()
