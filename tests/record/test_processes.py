"""Recording as a whole program meets it: exits, kills, forks, full disks and other processes."""

import signal
from pathlib import Path

import duckdb
import pytest
from record.support import (
    DB,
    finish_program,
    inbox_spans,
    plain_rows,
    rows,
    run_program,
    start_program,
    support_run,
)

import tracekit

TOTALS = "SELECT agent, turns, tool_calls, input_tokens, output_tokens, exit_reason FROM runs"
ONE_RUN = [("support", 2, 1, 20, 4, "completed")]


def test_with_no_set_up_plain_duckdb_sees_the_run_after_exit():
    for shadow in ("duckdb.py", "tracekit.py"):
        Path(shadow).write_text("raise SystemExit('imported from the working folder')")
    done = run_program(
        """
        import atexit
        atexit.register(lambda: print(sorted({"duckdb", "polars"} & sys.modules.keys())))
        support_run()
        print(type(trace.get_tracer_provider()).__name__)
        """,
        drain=True,
    )
    assert (done.stdout, done.stderr) == ("ProxyTracerProvider\n[]\n", "")
    assert plain_rows(TOTALS) == ONE_RUN


@pytest.mark.slow
def test_the_global_provider_is_joined_and_its_shutdown_fills_the_store():
    run_program(
        """
        provider = TracerProvider()
        trace.set_tracer_provider(provider)
        with trace.get_tracer("web").start_as_current_span("request"):
            support_run()
        provider.shutdown()
        os._exit(0)
        """,
        drain=True,
    )
    assert plain_rows(TOTALS) == ONE_RUN
    assert plain_rows("SELECT count(*) FROM spans") == [(5,)]


@pytest.mark.slow
def test_the_sdk_configurator_selects_the_exporter():
    done = run_program(
        """
        from opentelemetry.sdk._configuration import _OTelSDKConfigurator  # what distros subclass
        _OTelSDKConfigurator().configure()
        support_run()
        trace.get_tracer("app").start_span("not in a run").end()
        """,
        drain=True,
        OTEL_TRACES_EXPORTER="tracekit",
        OTEL_METRICS_EXPORTER="none",
        OTEL_LOGS_EXPORTER="none",
        TRACEKIT_DB="chosen.duckdb",
    )
    assert done.stderr == ""
    assert plain_rows(TOTALS, "chosen.duckdb") == ONE_RUN
    assert plain_rows("SELECT count(*) FROM spans", "chosen.duckdb") == [(5,)]
    assert plain_rows("SELECT result FROM steps WHERE kind = 'tool'", "chosen.duckdb") == [("secret result",)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "processor", ["SimpleSpanProcessor(tracekit.DuckDBSpanExporter())", "tracekit.span_processor()"]
)
def test_a_finished_run_survives_kill_9(processor):
    source = f"""
        provider = TracerProvider()
        provider.add_span_processor({processor})
        support_run(tracer_provider=provider)
        os.kill(os.getpid(), 9)
        """
    run_program(source, status=-signal.SIGKILL)
    assert rows(TOTALS) == ONE_RUN


@pytest.mark.slow
def test_forked_and_multiprocessing_children_store_each_span_once():
    run_program(
        """
        import multiprocessing

        def work(name):
            with tracekit.tool(name):
                pass

        if __name__ == "__main__":
            with tracekit.run("parent"):
                work("buffered")
                if (pid := os.fork()) == 0:
                    work("raw")
                    os._exit(0)
                os.waitpid(pid, 0)
                for method in ("fork", "spawn"):
                    child = multiprocessing.get_context(method).Process(target=work, args=[method])
                    child.start()
                    child.join()
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    pool.map(work, ["pool"] * 3)
        """
    )
    tools = ["buffered", "fork", "parent", "pool", "pool", "pool", "raw", "spawn"]
    assert sorted(span.name.split()[1] for span in inbox_spans()) == tools
    assert rows("SELECT tool_calls FROM runs WHERE agent = 'parent'") == [(6,)]


@pytest.mark.slow
def test_a_child_forked_while_other_threads_record_can_record():
    run_program(
        """
        import signal, threading

        def busy():
            for _ in range(150):
                support_run("thread")

        threads = [threading.Thread(target=busy) for _ in range(2)]
        support_run("thread")
        for thread in threads:
            thread.start()
        for _ in range(10):
            if (pid := os.fork()) == 0:
                signal.alarm(60)
                support_run("child")
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        for thread in threads:
            thread.join()
        """
    )
    spans = inbox_spans()
    assert len(spans) == len({span.span_id for span in spans}) == 4 * (301 + 10)


@pytest.mark.slow
def test_shutdown_while_a_reader_holds_the_file_leaves_the_run_for_the_next_command():
    support_run("earlier")
    assert rows("SELECT agent FROM runs") == [("earlier",)]
    with duckdb.connect(DB, read_only=True):
        done = run_program("support_run()", drain=True)
        assert (done.stderr, len(inbox_spans())) == ("", 4)
    assert rows("SELECT agent FROM runs ORDER BY agent") == [("earlier",), ("support",)]


@pytest.mark.slow
def test_a_full_disk_is_counted_and_recording_resumes():
    done = run_program(
        """
        import resource
        sys.dont_write_bytecode = True
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, most))
        for _ in range(3):
            support_run("lost")
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        support_run()
        """
    )
    assert "lost 12 spans in total" in done.stderr
    assert "Traceback" not in done.stderr
    assert list(Path(f"{DB}.inbox").glob("*.partial")) == []
    assert rows(TOTALS) == ONE_RUN


@pytest.mark.slow
def test_eight_processes_record_while_another_diagnoses():
    support_run("first")
    source = """
        for _ in range(25):
            support_run(sys.argv[1])
        input()
        for _ in range(25):
            support_run(sys.argv[1])
        """
    writers = [start_program(source, f"agent-{n}", drain=True) for n in range(8)]
    try:
        tracekit.open(DB).diagnose()
        for writer in writers:
            writer.stdin.write("go on\n")
            writer.stdin.flush()
        while any(writer.poll() is None for writer in writers):
            tracekit.open(DB).diagnose()
    finally:
        errors = [finish_program(writer).stderr for writer in writers]
    assert errors == [""] * 8
    totals = rows(
        "SELECT agent, count(*), sum(turns)::INT, sum(tool_calls)::INT, sum(input_tokens)::INT"
        " FROM runs WHERE agent <> 'first' AND exit_reason = 'completed' GROUP BY agent ORDER BY agent"
    )
    assert totals == [(f"agent-{n}", 50, 100, 50, 1000) for n in range(8)]
    assert rows("SELECT count(*) FROM spans") == [(4 * 401,)]
