"""A gdb script. It single-steps forwards through every call of work(), and notes each state.

It then makes seeded random moves in both directions, and compares the state after each with the
one that the list predicts.
"""
import collections
import random

import gdb

State = collections.namedtuple("State", "thread pc registers cells stack call")
REGISTERS = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", *(f"r{number}" for number in range(8, 16))]
CELL_COUNT, CELL_SIZE, STACK_SIZE = 8, 8, 96


def execute(command):
    gdb.execute(f"with suppress-cli-notifications on -- {command}", to_string=True)


def find_address(name):
    return int(gdb.execute(f"with language c -- print/d (long)&{name}", to_string=True).split()[-1])


def read_state(cells_address, call):
    frame, inferior = gdb.newest_frame(), gdb.selected_inferior()
    registers = {name: int(frame.read_register(name)) for name in REGISTERS}
    cells = bytes(inferior.read_memory(cells_address, CELL_COUNT * CELL_SIZE))
    return State(gdb.selected_thread().ptid[1], frame.pc(), registers,
                 [cells[offset:offset + CELL_SIZE] for offset in range(0, len(cells), CELL_SIZE)],
                 bytes(inferior.read_memory(registers["rsp"], STACK_SIZE)), call)


def list_states(cells_address, call_count):
    states = []
    for call in range(call_count):
        entry = gdb.Breakpoint(f"*{find_address('work')}", internal=True)
        execute("continue")
        entry.delete()
        state = first = read_state(cells_address, call)
        while state.registers["rsp"] <= first.registers["rsp"]:
            states.append(state)
            execute("stepi")
            state = read_state(cells_address, call)
    execute("reverse-stepi")
    return states


class RandomWalk:
    def __init__(self, seed, call_count):
        self.random = random.Random(seed)
        execute("break main")
        execute("continue")
        execute("delete")
        execute("set language c")
        self.cells_address = find_address("cells")
        self.states = list_states(self.cells_address, call_count)
        self.index = len(self.states) - 1
        self.checkpoints = []

    def list_indices(self, direction):
        return range(self.index + 1, len(self.states)) if direction > 0 else range(self.index - 1, -1, -1)

    def step(self, direction):
        count = self.random.randint(1, 4)
        indices = self.list_indices(direction)[:count]
        if len(indices) < count or self.states[indices[-1]].call != self.states[self.index].call:
            return None
        return [f"{'reverse-' * (direction < 0)}stepi {count}"], indices[-1]

    def continue_to(self, direction, setup, hits):
        if not hits:
            return None
        skip_count = self.random.choice([0, 0, min(3, len(hits) - 1)])
        return [*setup, f"ignore $bpnum {skip_count}", "continue" if direction > 0 else "reverse-continue",
                "delete"], hits[skip_count]

    def run_to_breakpoint(self, direction):
        goal, register = self.random.choice(self.states), self.random.choice([None, "rax", "rdx"])
        condition = f" if ${register} == {goal.registers[register]}" if register else ""
        return self.continue_to(direction, [f"break *{goal.pc}{condition}"], [
            index for index in self.list_indices(direction) if self.states[index].pc == goal.pc
            and (not register or self.states[index].registers[register] == goal.registers[register])])

    def run_to_watchpoint(self, direction):
        cell = self.random.randrange(CELL_COUNT)
        return self.continue_to(direction, [f"watch *(long *){self.cells_address + cell * CELL_SIZE}"], [
            index for index in self.list_indices(direction)
            if self.states[index].cells[cell] != self.states[index - direction].cells[cell]])

    def use_checkpoint(self, direction):
        if direction < 0 and self.checkpoints:
            number = self.random.randrange(len(self.checkpoints))
            return [f"restart {number + 1}"], self.checkpoints[number]
        self.checkpoints.append(self.index)
        return ["checkpoint"], self.index

    def visit_mpi_call(self, direction):
        return ["mpi next" if direction > 0 else "mpi prev", "mpi back"], self.index

    def move(self):
        plan = None
        while not plan:
            planner, = self.random.choices([self.step, self.run_to_breakpoint, self.run_to_watchpoint,
                                            self.use_checkpoint, self.visit_mpi_call], [5, 6, 3, 2, 1])
            plan = planner(self.random.choice([1, -1, -1]))
        commands, index = plan
        print(f"from {self.index} to {index}: {commands}", flush=True)
        for command in commands:
            execute(command)
        self.index, expected = index, self.states[index]
        actual = read_state(self.cells_address, expected.call)
        assert actual == expected, f"\n{actual}\n{expected}"


def check_random_moves(seed, call_count, move_count):
    walk = RandomWalk(seed, call_count)
    for _ in range(move_count):
        walk.move()
    print(f"{move_count} moves among {len(walk.states)} states matched")
