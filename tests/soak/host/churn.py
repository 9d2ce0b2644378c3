"""
Sessions, guests and agents that start, stop and are killed at random.

Every choice follows from the seed and the choices before it, and none from timing.
"""

import random
import signal
import time
from collections import Counter
from collections.abc import Callable

from domains import Domain
from host import Host
from plans import PATIENT, PROBES, Plan, choose_plan
from session import XEN, Session

MOST_SESSIONS = 5
# An agent that is killed may lose its last half second, which is up to 16 numbers.
NUMBERS_AT_RISK = 48
# The agents of dom0 and `steady` live throughout, so that what they leak adds up.
FRAIL = ("frail",)

Deed = Callable[[], None]


class Churn:
    def __init__(self, host: Host, seed: int, say: Callable[[str], None]):
        self.domains = {name: Domain(host, name) for name in ("dom0", "steady", *FRAIL)}
        self.tally: Counter[str] = Counter()
        self.deeds: Counter[str] = Counter()
        self.say = say
        self._host = host
        self._dice = random.Random(seed)
        self._sessions: list[Session] = []
        self._unpulled: list[Session] = []
        self._outputs = 0
        # On a stock Xen this fixes the size, small enough to overflow while the owner is frozen.
        host.run("xentrace -D -S 8 -T 1ms /dev/null")
        self._start_daemon()

    def step(self, spares_daemon: bool) -> None:
        has_room = len(self._sessions) < MOST_SESSIONS
        weights: dict[Deed, float] = {
            self.start_session: 10 * has_room,
            self.abort_session: 1.5 * has_room,
            self.stop_session: 1.2 * len(self._sessions),
            self.kill_session: 0.5 * len(self._sessions),
            self.freeze_session: 0.5 * len(self._sessions),
            self.snapshot: len(self._recorders()),
            self.end_agent: 1.5 * len(self._with_agent(FRAIL)),
            self.kill_runs: 0.8 * len(self._with_agent(FRAIL)),
            self.destroy_guest: 0.8 * len(self._with_agent(FRAIL)),
            self.pause_guest: 0.7,
            self.hurry: 0.7 * len(self._sessions),
            self.revive: 6 * (len(FRAIL) - len(self._with_agent(FRAIL))),
            self.freeze_owner: 1,
            self.kill_owner: 1.5 * (not spares_daemon),
            self.end_daemon: 1.5 * (not spares_daemon),
        }
        deed, = self._dice.choices(list(weights), list(weights.values()))
        self.deeds[deed.__name__] += 1
        deed()
        time.sleep(self._dice.uniform(0, 1))

    def come_to_rest(self) -> None:
        """End with one session of everything, so that all has been used before each census."""
        while self._sessions:
            self.stop_session()
        for domain in self.domains.values():
            domain.revive()
        self._judge_what_can_be_pulled()
        self._start(Plan("xentrail start", "-e guest", tuple(self.domains), tuple(PROBES)))
        self.stop_session()

    def _recorders(self) -> list[Session]:
        return [session for session in self._sessions if session.plan.is_flight_recorder]

    def _with_agent(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if self.domains[name].has_agent]

    def _choose_session(self, verb: str, sessions: list[Session]) -> Session:
        session = self._dice.choice(sessions)
        self.say(f"{verb} {session.name}")
        return session

    def _choose_frail(self, verb: str) -> Domain:
        name = self._dice.choice(self._with_agent(FRAIL))
        self.say(f"{verb} {name}")
        return self.domains[name]

    def _name_output(self, verb: str, plan: Plan) -> str:
        self._outputs += 1
        self.say(f"{verb} s{self._outputs}: {plan}")
        return f"s{self._outputs}"

    def _doubt(self, name: str, number: int) -> None:
        for session in self._sessions + self._unpulled:
            if name in session.dues:
                session.dues[name].doubt(number)

    def _start(self, plan: Plan) -> None:
        session = Session(self._host, self.domains, plan, self._name_output("start", plan))
        session.start()
        self._sessions.append(session)

    def _retire(self, session: Session) -> None:
        self._sessions.remove(session)
        self._unpulled.append(session)
        self._judge_what_can_be_pulled()

    def _judge_what_can_be_pulled(self) -> None:
        for session in list(self._unpulled):
            if len(self._with_agent(session.plan.nodes)) == len(session.plan.nodes):
                if any(session.dues[node].doubtful_from is not None for node in session.plan.nodes):
                    session.pull()
                self._unpulled.remove(session)
                self.tally += session.judge(session.name, session.dues)

    def start_session(self) -> None:
        self._start(choose_plan(self._dice, self._with_agent(tuple(self.domains))))

    def abort_session(self) -> None:
        """While it starts. It owes no events, but must leave nothing that cannot be fetched."""
        plan = choose_plan(self._dice, self._with_agent(tuple(self.domains)))
        plan = Plan("xentrail record", plan.options, plan.nodes, plan.probes)
        by = self._dice.choice([signal.SIGINT, signal.SIGKILL])
        name = self._name_output(f"abort by {by.name}", plan)
        job = self._host.start(plan.command(name))
        time.sleep(self._dice.uniform(0.1, 3 if plan.nodes else 0.6))
        result = job.stop(by)
        assert result.status in (0, 1, 128 + by), result
        self._host.run(f"[ ! -e {name}/xen.trace ] || lab-unlocked {name}/xen.trace; "
                       f"[ ! -d {name} ] || xentrail pull {PATIENT} {name}; "
                       f"xentrail recover --pid {job.pid} {name}-recovered; "
                       f"rm -rf {name} {name}-recovered")

    def stop_session(self) -> None:
        session = self._choose_session("stop", self._sessions)
        session.stop(self._dice.choice([None, signal.SIGINT, signal.SIGTERM]))
        self._retire(session)

    def kill_session(self) -> None:
        session = self._choose_session("kill", self._sessions)
        session.kill()
        self._retire(session)

    def freeze_session(self) -> None:
        self._freeze(str(self._choose_session("freeze", self._sessions).pid))

    def freeze_owner(self) -> None:
        self.say("freeze the owner")
        self._freeze("$(pidof xentrail-owner)")

    def _freeze(self, pid: str) -> None:
        seconds = self._dice.randint(1, 3)
        self._host.run(f"kill -STOP {pid}; sleep {seconds}; kill -CONT {pid}")

    def snapshot(self) -> None:
        self.tally += self._choose_session("snapshot", self._recorders()).snapshot()

    def end_agent(self) -> None:
        by = self._dice.choice(["TERM", "KILL"])
        domain = self._choose_frail(f"SIG{by} to the agent of")
        self._doubt(domain.name, domain.count() - NUMBERS_AT_RISK)
        domain.end_agent(by)

    def kill_runs(self) -> None:
        domain = self._choose_frail("kill the sessions' processes in")
        self._doubt(domain.name, domain.count() - NUMBERS_AT_RISK)
        domain.shell.run("kill -KILL $(pidof xentrail-run)", check=False)

    def destroy_guest(self) -> None:
        domain = self._choose_frail("destroy")
        domain.count()
        self._doubt(domain.name, 0)
        domain.destroy()

    def pause_guest(self) -> None:
        name = self._dice.choice(self._with_agent(("steady", *FRAIL)))
        self.say(f"pause {name}")
        self._host.run(f"xl pause {name}; sleep {self._dice.randint(1, 3)}; xl unpause {name}")

    def hurry(self) -> None:
        name = self._dice.choice(self._with_agent(tuple(self.domains)))
        self.say(f"hurry the ticker of {name}")
        self.domains[name].hurry()

    def revive(self) -> None:
        name = self._dice.choice([name for name in FRAIL if not self.domains[name].has_agent])
        self.say(f"revive {name}")
        self.domains[name].revive()
        self._judge_what_can_be_pulled()

    def kill_owner(self) -> None:
        self.say("kill the owner")
        self._doubt(XEN, self.domains["dom0"].count() - NUMBERS_AT_RISK)
        self._host.run('old=$(pidof xentrail-owner); kill -KILL $old; '
                       'until new=$(pidof xentrail-owner) && [ "$new" != $old ]; '
                       'do usleep 200000; done')

    def end_daemon(self) -> None:
        by = self._dice.choice([signal.SIGTERM, signal.SIGKILL])
        self.say(f"{by.name} to the daemon")
        its_own = [session for session in self._sessions if session.plan.is_daemons]
        for session in its_own:
            session.note_end()
        assert self._daemon.stop(by).status == (0 if by == signal.SIGTERM else 128 + by)
        for session in its_own:
            session.await_end()
            self._retire(session)
        self._start_daemon()

    def _start_daemon(self) -> None:
        self._daemon = self._host.start("xentrail home -v")
        self._daemon.expect("home is ready")
