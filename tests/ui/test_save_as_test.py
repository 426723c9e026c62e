import io
import zipfile
from pathlib import Path

from builders import chat, says, store_of, user, uses


def test_a_run_is_saved_as_the_files_that_the_command_writes(explore):
    refund = uses("issue_refund", {"to": "buyer@example.com"}, "Error: declined")
    store = store_of(
        chat(user("Refund me"), refund, says("I have refunded the order."), id="lie"),
        chat(user("Hello"), says("Hi."), id="sound"),
    )
    client, case = explore(store, read_only=True), store.case("lie", "test_it.py")
    assert f'href="/runs/{case.run_id}/test"' in client.get("/runs/lie").text

    reply, name = client.get(f"/runs/{case.run_id}/test"), f"test_run_{case.run_id[:12]}"
    assert reply.headers["content-disposition"] == f'attachment; filename="{name}.zip"'
    archive = zipfile.ZipFile(io.BytesIO(reply.content))
    assert {each: archive.read(each).decode() for each in archive.namelist()} == {
        f"{name}.py": Path(case.test_file).read_text(),
        f"{name}.json": Path(case.data_file).read_text(),
    }

    refused = client.get("/runs/sound/test")
    assert refused.status_code == 400 and "nothing to assert" in refused.text
    assert client.get("/runs/absent/test").status_code == 404
