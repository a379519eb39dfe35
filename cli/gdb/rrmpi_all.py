"""`mpi all` and `mpi rank R now`. rrmpi finds the consistent cut: see cut_commands.h."""
import re
from typing import Any, Dict, List

from rrmpi_remote import gdb, is_in_program, perform_move, select_frame, send_inspection_request, send_request


def request_move(name: str, prints_lines: bool, **fields: object) -> Any:
    command = send_inspection_request(name, **fields)["resume"]
    if command:
        perform_move(command)
    return send_request("arrived", prints_lines)


def move_to_cut(rank: int, prints_lines: bool = True) -> Any:
    return request_move("move-to-cut", prints_lines, rank=rank)


def list_frames() -> List[Any]:
    frames = [gdb.newest_frame()] if gdb.selected_thread() else []
    while frames and frames[-1].older():
        frames.append(frames[-1].older())
    return frames


def capture_answer(command: str) -> str:
    """Omits what would differ between equal answers: history numbers, and a backtrace's addresses."""
    if re.fullmatch(r"(bt|backtrace|where)(\s+-?\d+)?", command):
        command = f"with print address off -- with print frame-arguments none -- {command}"
    try:
        return re.sub(r"(?m)^\$\d+ = ", "", gdb.execute(command, to_string=True)).rstrip("\n")
    except gdb.error as error:
        return str(error)


def query_rank(rank: int, command: str, function: str) -> str:
    try:
        move_to_cut(rank, False)
    except gdb.GdbError as error:
        if "interrupted" in str(error):
            raise
        return str(error).replace(f"rank {rank}", "this rank")
    frames = [frame for frame in list_frames() if frame.name() == function]
    if frames:
        frames[0].select()
    else:
        select_frame(is_in_program)
    return capture_answer(command)


def print_answers(answers: Dict[int, str]) -> None:
    groups: Dict[str, List[int]] = {}
    for rank, answer in sorted(answers.items()):
        groups.setdefault(answer, []).append(rank)
    for answer, ranks in groups.items():
        label = f"Rank{'s' * (len(ranks) > 1)} {send_inspection_request('format-ranks', ranks=ranks)['result']}:"
        gdb.write(label + (re.sub(r"(?m)^", "  ", answer).join("\n\n") if "\n" in answer else f" {answer}\n"))


def run_on_all_ranks(command: str) -> None:
    if not command or re.match(r"mpi\s+all\b", command, re.IGNORECASE):
        raise gdb.GdbError("Usage: mpi all COMMAND, as in 'mpi all print step'")
    if not gdb.selected_thread():
        raise gdb.GdbError("The program is not being run.")
    thread_id, function = gdb.selected_thread().ptid[1], gdb.selected_frame().name() or ""
    level = list_frames().index(gdb.selected_frame())
    reply = send_inspection_request("begin-cut")
    answers = {}
    try:
        answers[reply["rank"]] = capture_answer(command)
        for index, ranks in enumerate(reply["result"]):
            if len(ranks) > 1:
                request_move("replay-batch", False, index=index)
            for rank in ranks:
                answers[rank] = query_rank(rank, command, function)
    finally:
        try:
            move_to_cut(reply["rank"], False)
        finally:
            send_inspection_request("end-cut")
        for thread in gdb.selected_inferior().threads():
            if thread.ptid[1] == thread_id:
                thread.switch()
        for frame in list_frames()[level:level + 1]:
            frame.select()
        print_answers(answers)
