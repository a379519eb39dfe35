"""rrmpi timeline: the page in a real browser, and the other formats against `rrmpi log`."""
import json
import os
import re
import shlex
import shutil
import time
from collections import Counter
from pathlib import Path

import pytest

from browser import Browser
from debugging import SPECIAL_NAMES, get_line_pattern, record_special_names
from harness import ROOT, choose_by_mode

ERROR_COLOR = [0xc6, 0x28, 0x28, 0xff]


@pytest.fixture
def browser(sandbox):
    chromium = Browser(sandbox)
    yield chromium
    chromium.close()


def export_timeline(job, extension):
    path = job.sandbox.directory / f"timeline.{extension}"
    job.sandbox.run_rrmpi("timeline", job.directory, "-o", path, timeout=300)
    return path


def list_messages(log):
    """Returns each message in `log` as (send call, call that completed the receive)."""
    return [((transfer["match"]["rank"], transfer["match"]["call"]),
             (call["rank"], transfer["completed_by"]))
            for call in log for transfer in call["transfers"]
            if transfer["direction"] == "receive" and "match" in transfer]


def open_page(browser, job, fragment=""):
    url = export_timeline(job, "html").as_uri()
    browser.load_page(url + fragment)
    browser.evaluate("pageReady")
    browser.wait_for("view.isComplete")
    assert browser.get_requests() == [url]


def get_call_center(browser, rank, number):
    """Returns the pixel coordinates of the center of the visible part of call `number` of `rank`."""
    return browser.evaluate(f"""findCall({rank}, {number}).then(call => [
        getTimeX((Math.max(call.start, view.start) + Math.min(call.end, view.end)) / 2),
        getLaneY(call.lane) + canvas.getBoundingClientRect().top])""")


def wait_for_selection(browser, rank, number):
    browser.wait_for(f"view.isComplete && getElement('command').textContent.endsWith("
                     f"' --rank {rank} --call {number}')")


def get_marker_color(browser, call):
    """Returns the RGBA pixel at the edge of the position of the marker that follows `call`."""
    return browser.evaluate(
        f"[...context.getImageData(getTimeX({call}.end) + 10, getLaneY({call}.lane) - 8, 1, 1).data]")


def test_render_crash(sandbox, mpi, browser):
    job = sandbox.record(mpi, 4, mpi.build("crash.c"), status=None)
    open_page(browser, job)
    assert browser.get_text("#verdict") == "crash"
    assert browser.evaluate("job.lanes.map(lane => lane.rank)") == [0, 1, 2, 3]
    wait_for_selection(browser, 0, 3)
    assert get_marker_color(browser, "view.focus") == ERROR_COLOR
    browser.click_element("#messages a")
    wait_for_selection(browser, 2, 2)
    browser.press_key("ArrowLeft")
    wait_for_selection(browser, 2, 1)

    browser.click_element("#zoom-fit")
    browser.wait_for("view.isComplete && view.start < 0 && view.arrows === 2")
    point = get_call_center(browser, 1, 2)
    browser.evaluate("window.span = view.end - view.start")
    browser.send_mouse_event("mouseWheel", *point, deltaX=0, deltaY=-600)
    browser.wait_for("view.isComplete && view.end - view.start < span / 4")
    assert get_call_center(browser, 1, 2) == pytest.approx(point, abs=400)
    browser.evaluate("window.before = view.start")
    browser.drag((600, point[1]), (580, point[1]))
    browser.wait_for("view.isComplete && Math.abs(getTimeX(before) - GUTTER_WIDTH + 20) < 1")
    browser.click(get_call_center(browser, 1, 2))
    wait_for_selection(browser, 1, 2)
    assert re.search(get_line_pattern("crash.c", "MPI_Send"), browser.get_text("#source-location"))
    assert browser.get_text("#source").startswith("MPI_Send(bins")
    assert "Rank 1 is at call 2, MPI_Send" in sandbox.run(
        "sh", "-c", browser.get_text("#command") + " -- -batch", cwd="/").stdout


def test_omit_modified_source_line(sandbox, mpi, browser):
    source = Path(shutil.copy(ROOT / "examples/crash.c", sandbox.directory))
    sandbox.run("mpicc.mpich", "-g", source, "-o", "crash")
    job = sandbox.record(mpi, 3, "./crash", status=None)
    os.utime(source, (time.time() + 5,) * 2)
    open_page(browser, job, "#rank=1&call=2")
    wait_for_selection(browser, 1, 2)
    assert "crash.c" in browser.get_text("#source-location") and browser.get_text("#source") == ""


def test_render_deadlock(sandbox, mpi, browser):
    job = sandbox.create_job()
    sandbox.run_rrmpi("run", "-n", 3, "-o", job.directory, "--timeout", 8, mpi.build("deadlock.c"),
                      status=None)
    open_page(browser, job)
    assert browser.get_text("#verdict") == "deadlock"
    cycle = browser.evaluate("view.cycle.map(call => [call.lane.rank, call.returned])")
    assert sorted(cycle) == [[rank, False] for rank in job.query_json("explain", status=None)["culprits"]]
    assert all(get_marker_color(browser, f"view.cycle[{i}]") == ERROR_COLOR for i in range(len(cycle)))
    events = json.loads(export_timeline(job, "json").read_text())["traceEvents"]
    assert sum(event["name"].startswith("waits for rank") for event in events) == len(cycle) > 1


def test_render_long_job(sandbox, mpi, browser):
    """The page decompresses and draws a bounded number of calls, regardless of the total."""
    rank_count, batch_count = choose_by_mode((4, 4000), (16, 19000))
    last_call = 33 * batch_count + 4
    job = sandbox.record(mpi, rank_count, mpi.build("gdb/ring.c"), batch_count, timeout=500)
    open_page(browser, job)
    assert browser.get_text("#totals") == f"{rank_count * last_call:,} calls"
    assert browser.evaluate("[view.detailed, cachedCallCount]") == [False, 0]
    browser.click(browser.evaluate("""[getTimeX(job.lanes[1].blocks[9].start),
                                       getLaneY(job.lanes[1]) + canvas.getBoundingClientRect().top]"""))
    browser.wait_for("view.selected?.lane.rank === 1")

    for wait in (35, 33 * (batch_count // 2) + 2, last_call - 2):
        browser.evaluate(f"location.hash = 'rank=2&call={wait}'")
        wait_for_selection(browser, 2, wait)
        assert browser.get_text("#call").endswith("MPI_Waitall")
        assert browser.evaluate("view.detailed && view.arrows >= 16")
        assert f"from rank 3, tag 15: sent by its call {wait - 1}" in browser.get_text("#messages")
    while browser.evaluate("view.detailed"):
        browser.press_key("-")
        browser.wait_for("view.isComplete")
    assert browser.evaluate("cachedCallCount") <= 400000
    browser.evaluate(f"location.hash = 'rank=2&call={last_call + 1}'")
    browser.wait_for("getElement('call').textContent.includes('has no call')")


def test_escape_special_characters(sandbox, mpi, browser):
    job = record_special_names(sandbox, mpi)
    open_page(browser, job, "#rank=1&call=3")
    assert browser.get_text("#name") == SPECIAL_NAMES["directory"]
    assert f"{SPECIAL_NAMES['file']}:12 in {SPECIAL_NAMES['function']}" in browser.get_text("#source-location")
    assert SPECIAL_NAMES["communicator"] in browser.get_text("#details")
    assert shlex.split(browser.get_text("#command"))[2] == str(job.directory)
    assert browser.evaluate("document.querySelectorAll('img, b, script:not([type])').length") == 1

    events = json.loads(export_timeline(job, "json").read_text())["traceEvents"]
    send, = (event["args"] for event in events if event["name"] == "MPI_Send")
    assert (send["file"], send["caller"], send["communicator"]) == (
        str(sandbox.directory / SPECIAL_NAMES["file"]), SPECIAL_NAMES["function"], SPECIAL_NAMES["communicator"])
    assert SPECIAL_NAMES["communicator"] in sandbox.run("otf2-print", "-G", export_timeline(job, "otf2")).stdout


JOBS = [("gdb/ring.c", 3, 20), ("gdb/relay.c", 3, 0), ("gdb/threads.c", 1, 0)]


def check_perfetto(job, log):
    events = json.loads(export_timeline(job, "json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [(event["args"]["rank"], event["args"]["call"], event["name"], event["args"]["line"])
            for event in slices] == [
        (call["rank"], call["call"], call["function"], call["line"]) for call in log]

    def find_enclosing_call(event):
        found, = (other["args"] for other in slices
                  if (other["pid"], other["tid"]) == (event["pid"], event["tid"])
                  and other["ts"] <= event["ts"] <= other["ts"] + other["dur"])
        return found["rank"], found["call"]

    starts = {event["id"]: event for event in events if event["ph"] == "s"}
    flows = [(starts[event["id"]], event) for event in events if event["ph"] == "f"]
    assert all(start["ts"] < end["ts"] for start, end in flows)
    assert sorted((find_enclosing_call(start), find_enclosing_call(end))
                  for start, end in flows) == sorted(list_messages(log))


def check_otf2(job, log):
    result = job.sandbox.run("otf2-print", "-Werror", export_timeline(job, "otf2"))
    assert not result.stderr and "INVALID" not in result.stdout
    assert Counter(re.findall(r'^ENTER .*Region: "(\w+)"', result.stdout, re.M)) == Counter(
        call["function"] for call in log)

    def list_rank_pairs(event):
        """The low 32 bits of an OTF2 location are its rank."""
        return [(int(location) % 2**32, int(peer)) for location, peer in re.findall(
            rf'^MPI_I?{event} +(\d+) +\d+ +\w+: (\d+) \("thread 0" <\2>\)', result.stdout, re.M)]

    expected = sorted((send[0], receive[0]) for send, receive in list_messages(log))
    assert sorted(list_rank_pairs("SEND")) == sorted(pair[::-1] for pair in list_rank_pairs("RECV")) == expected
    assert result.stdout.count("Operation: ALLREDUCE") == sum(
        call["function"] == "MPI_Allreduce" for call in log)


@pytest.mark.parametrize("name, rank_count, argument", JOBS)
def test_exports_match_log(sandbox, mpi, name, rank_count, argument):
    job = sandbox.record(mpi, rank_count, mpi.build(name), argument)
    log = job.read_log()
    assert list_messages(log)
    check_perfetto(job, log)
    check_otf2(job, log)


def test_export_selected_ranks_and_reject_invalid_paths(sandbox, mpi, browser):
    job = sandbox.record(mpi, 3, mpi.build("gdb/relay.c"), options=["--ranks", "1"])
    open_page(browser, job, "#rank=1&call=3")
    assert browser.evaluate("job.lanes.map(lane => lane.rank)") == [1]
    assert browser.get_text("#messages").endswith("to rank 0, tag 0: not known")
    assert "INVALID" not in sandbox.run("otf2-print", "-Werror", export_timeline(job, "OTF2")).stdout
    for options, status, expected_error in [
        ([], 2, "name the file"),
        (["-o", "timeline.svg"], 2, "does not end in .html"),
        (["-o", "missing/timeline.html"], 1, "No such file or directory"),
        (["-o", f"{job.directory}.otf2"], 1, f"{job.directory} exists"),
    ]:
        assert expected_error in sandbox.run_rrmpi("timeline", job.directory, *options, status=status).stderr
    job.verify(1)


def submit_call(browser, rank, number):
    for element, text in [("find-rank", rank), ("find-call", number)]:
        browser.evaluate(f"getElement('{element}').value = ''")
        browser.click_element(f"#{element}")
        browser.call("Input.insertText", text=str(text))
    browser.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)


def test_navigate_by_keyboard(sandbox, mpi, browser):
    job = sandbox.record(mpi, 3, mpi.build("gdb/ring.c"), 30)
    is_selection_visible = "view.selected.end > view.start && view.selected.start < view.end"
    open_page(browser, job)
    for rank, number, expected in [
        (7, 1, "There is no rank 7. The ranks are 0-2."),
        ("one", 1, 'There is no rank "one". The ranks are 0-2.'),
        (1, "abc", 'Rank 1 has no call "abc". Its calls are 1 to 994.'),
        (1, 995, "Rank 1 has no call 995. Its calls are 1 to 994."),
    ]:
        submit_call(browser, rank, number)
        browser.wait_for(f"getElement('call').textContent === {json.dumps(expected)}")
    submit_call(browser, " 1 ", 68)
    wait_for_selection(browser, 1, 68)
    assert browser.get_text("#call").endswith("MPI_Waitall")
    assert browser.get_text("#messages").count("Completes the receive of") == 16
    browser.wait_for("document.activeElement === document.body")
    for number in range(69, 100):
        browser.press_key("ArrowRight")
        wait_for_selection(browser, 1, number)
        assert browser.evaluate(is_selection_visible)
    span = browser.evaluate("view.end - view.start")
    for _ in range(6):
        browser.press_key("+")
        assert browser.evaluate(is_selection_visible)
    assert browser.evaluate("view.end - view.start") < span

    # At any zoom level, a column that lies within one call has that call's colour.
    browser.evaluate("view.selected = null; window.drawMessage = () => {}")
    for calls_in_view in (100, 400, 900):
        browser.evaluate(f"""Promise.all([findCall(1, 40), findCall(1, {40 + calls_in_view})]).then(
            ([first, last]) => setTimeRange(first.start, last.end))""")
        browser.wait_for("view.isComplete")
        colours = browser.evaluate("""sliceByTime(job.lanes[1].blocks[0].calls, view.start, view.end)
            .map(call => [call, Math.ceil(getTimeX(call.start))])
            .filter(([call, x]) => x > GUTTER_WIDTH && x + 1 < Math.min(getTimeX(call.end), view.width))
            .map(([call, x]) => [CATEGORIES[call.sourceLocation.category][1],
                                 ...context.getImageData(x, getLaneY(call.lane) - 11, 1, 1).data])""")
        assert colours and all(colour == "#" + bytes(pixel[:3]).hex() for colour, *pixel in colours)
    assert browser.evaluate("view.omittedArrows > view.arrows && view.arrows > 50")


def test_render_threads_and_ambiguous_pairings(sandbox, mpi, browser):
    job = sandbox.record(mpi, 2, mpi.build("timeline.c"), "threads")
    receive = next(call for call in job.read_log() if call["function"] == "MPI_Recv")
    open_page(browser, job, f"#rank=1&call={receive['call']}")
    wait_for_selection(browser, 1, receive["call"])
    assert browser.evaluate("job.lanes.map(lane => [lane.rank, lane.thread])") == [[0, 0], [0, 1], [0, 2], [1, 0]]
    assert "ambiguous" in browser.get_text("#messages") and browser.evaluate("view.arrows") == 0
    submit_call(browser, 0, 2)
    wait_for_selection(browser, 0, 2)
    assert browser.evaluate("view.selected.lane.thread") == 1


def test_mark_selection_in_long_cycle(sandbox, mpi, browser):
    job = sandbox.create_job()
    sandbox.run_rrmpi("run", "-n", 5, "-o", job.directory, "--until-failure", mpi.build("timeline.c"), "cycle",
                      status=124)
    open_page(browser, job, "#rank=3&call=2")
    wait_for_selection(browser, 3, 2)
    assert browser.evaluate("view.cycle.map(call => call.lane.rank).sort()") == list(range(5))
    outside_border = browser.evaluate("""view.cycle.map(call => [call.lane.rank, ...context.getImageData(
        getTimeX(call.end) - 9, getLaneY(call.lane) - getBarHeight() / 2 - 4, 1, 1).data])""")
    assert [rank for rank, *pixel in outside_border if pixel == [0x1c, 0x23, 0x30, 0xff]] == [3]
