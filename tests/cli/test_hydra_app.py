import subprocess
import sys


def test_a_closed_pipe_ends_a_job_quietly(synthetic_store, tmp_path):
    command = [sys.executable, "-u", "-c", "from closures.cli.main import main; main()"]
    command += ["train", "experiment=cgl", f"data.path={synthetic_store}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert len(list(tmp_path.glob("outputs/cgl/*/metrics.json"))) == 1
