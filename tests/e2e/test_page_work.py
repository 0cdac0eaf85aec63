"""The page's jobs, adapters, models and other work."""

import io
import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

import tiny
from harness import JOBS, jsonl, wait_for
from mock_hub import REPO
from pages import (
    button,
    card,
    choose,
    downloaded,
    expect_problem,
    network,
    photograph,
    press,
    release,
    sent,
    tab,
    wait_until_held,
)
from row_files import workbook


@pytest.fixture
def server(serve, tiny_model):
    """Its jobs do not stand aside for the browser."""
    return serve(tiny_model, "--dedicated")


def set_bound(place, label, text):
    field = place.get_by_role("textbox", name=label)
    field.fill(text)
    field.press("Enter")


def test_a_dropped_file_becomes_one_job_that_is_paused_and_cancelled(server, visit):
    page = visit(server)
    page.locator(".drop").first.evaluate(
        """(place, rows) => {
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File([rows], 'mine.jsonl'));
          place.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}));
        }""",
        jsonl(tiny.chat_rows(40)).decode(),
    )
    expect(page.locator("mark").first).to_be_visible()
    network(page, hold="POST v1/fine_tuning")
    page.get_by_label("Epochs").fill("7")
    wait_until_held(page)
    network(page, hold=None)
    page.get_by_label("Epochs").fill("1000")
    expect(page.get_by_text("in 10,000 steps")).to_be_visible()
    release(page)
    expect(page.get_by_text("in 10,000 steps")).to_be_visible()
    photograph(page, "report")

    button(page, "Start").dblclick()
    expect(page.get_by_text(re.compile(r"step \d\d+ of 10,000"))).to_be_visible()
    (job,) = server.get(JOBS)["data"]
    assert (job["suffix"], job["hyperparameters"]["n_epochs"]) == ("mine", 1000)
    for verb, status in (("Pause", "paused"), ("Resume", "running"), ("Cancel", "cancelled")):
        button(page, verb).dblclick()
        expect(page.get_by_text(status, exact=True)).to_be_visible()
        assert server.job(job)["status"] == status
    page.locator(".u-over").hover()
    expect(page.locator(".u-value").last).to_have_text(re.compile(r"\d"))


def test_the_bound_is_the_servers_and_a_job_may_have_its_own(server, visit):
    job = server.start_job(tiny.chat_rows(400), epochs=1000, suffix="old")
    server.post(f"{JOBS}/{job['id']}/pause")
    for _ in range(10):
        newer = server.start_job(tiny.chat_rows(8), epochs=1000)
        server.post(f"{JOBS}/{newer['id']}/cancel")
    page = visit(server)
    set_bound(page, "The server's bound", "100")
    expect(page.get_by_role("alert")).to_have_text("Give a number from 0.1 to 99.9.")
    set_bound(page, "The server's bound", "2,5")
    expect(page.locator(".bound b")).to_have_text("2.5%")
    page.reload()
    expect(page.locator(".bound b")).to_have_text("2.5%")

    old = card(page, "old")
    press(old, "old")
    expect(old).to_contain_text("It follows the server's bound, of 2.5%.")
    set_bound(old, "This job's bound", "40%")
    expect(old).to_contain_text("It has its own bound, of 40%.")
    set_bound(page, "The server's bound", "25")
    expect(page.locator(".bound b")).to_have_text("25%")
    assert server.job(job)["max_slowdown_ppm"] == 400_000
    photograph(page, "bound")
    press(old, "Follow the server's")
    expect(old).to_contain_text("It follows the server's bound, of 25%.")
    assert server.job(job)["max_slowdown_ppm"] == 250_000


def test_a_job_that_may_stop_early_has_a_likely_time_and_a_longest(server, visit):
    page = visit(server)
    choose(page, jsonl(tiny.chat_rows(8)))
    expect(page.locator("mark").first).to_be_visible()
    network(page, answers={"expected_s": 600, "likely_s": 300})
    page.get_by_label("Instruction").fill("Sort")
    expect(page.get_by_text("about 5 min on an idle server, or 10 min if it needs every step")).to_be_visible()
    network(page, answers={"expected_s": 600, "likely_s": 600})
    page.get_by_label("Epochs").fill("60")
    expect(page.get_by_text("about 10 min on an idle server", exact=True)).to_be_visible()


def test_a_bad_file_is_named_and_discarded(server, visit):
    page = visit(server)
    choose(page, b"\n{oops\n")
    expect(page.get_by_role("alert")).to_contain_text("line 2")
    press(page, "Start")
    press(page, "Discard")
    wait_for(lambda: not server.get("/v1/files")["data"])
    assert server.get(JOBS)["data"] == []


def test_from_a_spreadsheet_to_a_summary_with_each_error_beside_its_field(server, visit):
    page = visit(server)
    rows = [["Ticket", "Team", "Date"], *([tiny.words(3, seed), "ki", "May"] for seed in range(8))]
    choose(page, workbook(rows), "a.xlsx")
    expect_problem(page, "Answer's column", re.compile("Choose the question's and the answer's.$"))
    page.get_by_label("Epochs").fill("many")
    page.get_by_label("Hold out").fill("95")
    expect_problem(page, "Epochs", "Give a whole number from 1 to 1,000, or nothing.")
    expect_problem(page, "Hold out", "Give a number from 0 to 90, or nothing.")
    photograph(page, "form-errors")

    page.get_by_role("checkbox", name="ticket").check()
    page.get_by_label("Answer's column").select_option("team")
    for label, text in {"Epochs": "", "Instruction": "Sort", "Hold out": "25", "Adapter's name": "tiny"}.items():
        page.get_by_label(label).fill(text)
    expect_problem(page, "Adapter's name", re.compile("^The name "))
    network(page, hold="POST v1/fine_tuning")
    press(page, "Start")
    wait_until_held(page)
    network(page, hold=None)
    page.get_by_label("Adapter's name").fill("teams")
    expect(page.get_by_text("in at most 120 steps")).to_be_visible()
    expect(page.locator(".stale")).to_have_count(0)
    release(page)
    expect(page.locator(".stale")).to_have_count(0)
    expect(page.get_by_text("with the field 'date', which is not used")).to_be_visible()
    expect(page.locator("figure pre")).to_contain_text("Sort")
    press(page, "Start")
    expect(page.get_by_text("the validation loss went from")).to_be_visible()
    expect(card(page, "teams").get_by_text("with the field 'date', which is not used")).to_be_visible()
    assert server.get(JOBS)["data"][0]["hyperparameters"]["n_epochs"] == "enough"
    assert len(downloaded(page, page, "Download the held-out rows")[1].splitlines()) == 2
    photograph(page, "summary")


def test_the_example_is_one_click_and_ends_with_its_question(server, visit):
    page = visit(server)
    button(page, "Train the example").dblclick()
    press(page, "Ask it in the chat")
    message = page.get_by_label("Message", exact=True)
    expect(message).to_be_focused()
    expect(message).to_have_value("Who looks after the lighthouse on Marrow Island?")
    network(page, fields={"max_tokens": 4})
    page.keyboard.press("Enter")
    expect(page.locator(".receipt")).to_have_count(2)
    expect(page.locator(".author")).to_have_text(["tiny", "lighthouse"])
    assert len(server.get(JOBS)["data"]) == 1

    message.fill("unsent")
    press(page, "Ask it in the chat")
    expect(message).to_have_value("unsent\n\nWho looks after the lighthouse on Marrow Island?")


def test_an_adapter_is_tried_compared_downloaded_and_deleted(server, visit):
    rows = tiny.chat_rows(8)
    name = server.train(rows, suffix="mine", epochs=2)["fine_tuned_model"]
    page = visit(server)
    tab(page, "Adapters")
    press(page, "Try mine")
    expect(page.get_by_label("Second model")).to_have_value(name)

    choose(page, jsonl(rows), label="Drop a file to compare on")
    press(page, "Compare")
    results = server.post("/v1/evaluations", file=server.upload(rows), models=["tiny", "mine"], show_wrong=0)["results"]
    cells = [cell for each in results for cell in (f"{each['matching_rows']} of 8", f"{each['loss']:.3f}")]
    expect(page.get_by_role("cell")).to_have_text(cells)
    page.get_by_text("The first wrong answers of tiny").click()
    expect(page.locator(".wrong").first).to_contain_text(rows[0]["messages"][1]["content"])

    def download(format):
        page.get_by_label("Format").select_option(format)
        return downloaded(page, card(page, "mine"), "Download")

    def exported(format, **parameters):
        return server.http.get("/v1/adapters/mine/export", params={"format": format} | parameters).content

    assert download("gguf") == ("mine.gguf", exported("gguf"))
    assert download("merged-gguf") == ("mine-merged.gguf", exported("merged-gguf"))
    for format in ("peft", "merged", "ollama"):
        archive = zipfile.ZipFile(io.BytesIO(download(format)[1]))
        files = ["adapter_config.json", "adapter_model.safetensors"]
        if format != "peft":
            files = json.loads(exported(format, file="plan.json"))["files"]
        assert {each: archive.read(each) for each in archive.namelist()} == {
            f"mine-{format}/{file}": exported(format, file=file) for file in files
        }
    photograph(page, "adapters")
    network(page, fail="file=Modelfile")
    press(page, "Download")
    expect(page.get_by_role("alert")).to_have_text("The server could not be reached.")

    press(page, "Delete mine")
    expect(page.get_by_text("There are none yet")).to_be_visible()
    assert server.get("/v1/adapters")["data"] == []


def test_a_stable_name_shows_its_history_and_rolls_back_one_step(server, visit, lora_folder):
    for name in ("first", "second"):
        server.send_adapter(name, lora_folder)
    page = visit(server)
    tab(page, "Adapters")
    history = page.get_by_role("list", name="History of live").get_by_role("listitem")
    page.get_by_label("Stable name", exact=True).fill("first")
    press(page, "Promote")
    expect(page.get_by_role("alert")).to_contain_text("The name ")
    page.get_by_label("Stable name", exact=True).fill("live")
    for name in ("first", "second"):
        page.get_by_label("Adapter", exact=True).select_option(name)
        button(page, "Promote").dblclick()
        expect(history.first).to_have_text(f"Now: {name}")
    expect(history).to_have_text(["Now: second", "Before: first", "Before: the base, tiny"])
    press(page, "Delete second")
    expect(card(page, "second").get_by_role("alert")).to_contain_text("live")
    photograph(page, "stable-names")

    button(page, "Roll back live").dblclick(delay=100)
    expect(history.first).to_have_text("Now: first")
    press(page, "Remove live")
    expect(card(page, "live")).to_have_count(0)
    assert len(sent(page, "POST v1/adapters/live/rollback")) == 1
    assert server.get("/v1/adapters")["stable_names"] == []


def test_a_model_is_pulled_loaded_and_unloaded(hub, serve, visit):
    server = serve([], env=hub.env())
    page = visit(server)
    tab(page, "Models")
    field = "A model on the Hugging Face hub"
    page.get_by_label(field).fill("no such name")
    press(page, "Pull")
    expect_problem(page, field, re.compile("no such name"))
    photograph(page, "no-model")
    page.get_by_label(field).fill(REPO)
    press(page, "Pull")
    expect(card(page, REPO)).to_contain_text(re.compile(r"would take [\d.,]+ [KM]iB of memory"))
    for verb, state in (("Load", "loaded"), ("Unload", "unloaded"), ("Load", "loaded")):
        press(page, f"{verb} {REPO}")
        expect(card(page, REPO).locator(".state")).to_have_text(state)
        assert server.states() == {REPO: state}
    held = server.get("/v1/status")["memory"]["held_bytes"]
    expect(page.get_by_label("Memory in use")).to_have_js_property("value", held)
    photograph(page, "models")


def test_batches_and_training_clients_are_listed(server, connect, visit):
    rows = [
        {"custom_id": name, "method": "POST", "url": "/v1/completions", "body": {"model": "tiny", "prompt": "ba"}}
        for name in "ab"
    ]
    file = server.upload(rows, purpose="batch")
    batch = server.post("/v1/batches", input_file_id=file, endpoint="/v1/completions", completion_window="24h")
    wait_for(lambda: server.get(f"/v1/batches/{batch['id']}")["status"] == "completed")
    page = visit(server)
    tab(page, "Other work")
    expect(card(page, batch["id"])).to_contain_text("2 of 2 rows done")
    assert len(downloaded(page, page, "Download the results")[1].splitlines()) == 2
    expect(page.get_by_text("None is connected")).to_be_visible()
    connect(server).create_lora_training_client(base_model="tiny", rank=4).result()
    expect(page.get_by_role("region", name="Training clients")).to_contain_text("tiny · rank 4 · 0 steps")
    photograph(page, "other-work")
