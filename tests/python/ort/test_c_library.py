"""libonnxruntime.so, against ONNX Runtime's own."""

import ctypes
import os
import platform
import re
import shutil
import subprocess

import pytest
from command import PROGRAMS, execute
from ort_models import BUILD, OUR_LIBRARY, REAL_LIBRARY, write_models

HEADERS = BUILD / "onnxruntime" / "include" / "onnxruntime" / "core" / "session"
NOT_IMPLEMENTED = 9

# What Jitney says where it differs on purpose. Every other line must be ONNX Runtime's.
DIFFERENCES = {
    # As the header documents it.
    "elements of a free shape": "ok -1",
    # The caller's mistakes, which ONNX Runtime calls FAIL here, or finds only in the run.
    "allocate a negative size": "INVALID_ARGUMENT",
    "bind an unknown input": "INVALID_ARGUMENT",
    "bind an unknown output": "INVALID_ARGUMENT",
    # Jitney has one code for all operators that it lacks, and one for all graphs that are wrong.
    "load unknown_operator": "NOT_IMPLEMENTED",
    "load dangling": "INVALID_GRAPH",
}


def transcript(program, library, folder):
    result = execute(program, library, cwd=folder, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    lines = [tuple(line.split("\t")) for line in result.stdout.splitlines()]
    assert len(dict(lines)) == len(lines) > 200
    return dict(lines), result.stderr


@pytest.mark.parametrize(
    ("program", "library"),
    [
        pytest.param("ort_transcript", OUR_LIBRARY, id="plain"),
        pytest.param(
            "ort_transcript_sanitized",
            BUILD / "lib" / "libort_sanitized.so",
            id="sanitized",
            marks=pytest.mark.skipif(
                not os.environ.get("JITNEY_TEST_FULL"), reason="for scripts/test --full"
            ),
        ),
    ],
)
def test_both_libraries_say_the_same(tmp_path, program, library):
    theirs, _ = transcript("ort_transcript", REAL_LIBRARY, write_models(tmp_path))
    assert all(theirs[label] != finding for label, finding in DIFFERENCES.items())
    assert transcript(program, library, tmp_path) == (theirs | DIFFERENCES, "")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="scripts/setup has the real library for x86-64")
def test_a_linked_program_needs_only_the_library_path(tmp_path):
    needs = subprocess.check_output(["nm", "--dynamic", PROGRAMS / "ort_linked_client"], text=True)
    assert "U OrtGetApiBase@VERS_1.24.2" in needs
    environment = os.environ | {"LD_LIBRARY_PATH": str(OUR_LIBRARY.parent)}
    result = execute("ort_linked_client", write_models(tmp_path) / "affine.onnx", env=environment)
    build_info, numbers = result.stdout.splitlines()
    assert (build_info.split()[0], numbers, result.stderr) == ("Jitney", "3 6 9", "")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="scripts/setup has the real library for x86-64")
def test_a_privileged_program_takes_no_options_from_the_environment(tmp_path):
    if os.geteuid() != 0 or os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("cannot make a set-group-ID program")
    # Such a program has no library path, and no $ORIGIN.
    program = shutil.copy(PROGRAMS / "ort_linked_client", tmp_path)
    subprocess.run(["patchelf", "--set-rpath", OUR_LIBRARY.parent, program], check=True)
    for library in OUR_LIBRARY.parent.glob("lib*-*.so"):
        subprocess.run(["patchelf", "--add-needed", library.name, program], check=True)

    def run():
        environment = os.environ | {"JITNEY_ORT_PLUGINS": str(tmp_path / "missing.so")}
        command = [program, write_models(tmp_path) / "affine.onnx"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    assert "missing.so" in run().stderr
    os.chown(program, -1, os.getegid() + 1)
    os.chmod(program, 0o2755)
    assert run().stdout.endswith("3 6 9\n")


class Api:
    """The table, with the names that the preprocessor finds in the header."""

    def __init__(self):
        source = subprocess.check_output(["cpp", "-P", "-w", HEADERS / "onnxruntime_c_api.h"], text=True)
        members = source.partition("struct OrtApi {")[2].partition("\n};")[0].split(";")[:-1]
        self.slots = [re.match(r"\s*(.*?)\s*\(\s*\*\s*(\w+)\)", each, re.DOTALL).groups() for each in members]
        library = ctypes.CDLL(OUR_LIBRARY)
        library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.c_void_p)
        self.table = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_uint32)(
            library.OrtGetApiBase()[0]
        )(32)

    def call(self, slot, *arguments, table=None, result=ctypes.c_void_p):
        index = slot if isinstance(slot, int) else [name for _, name in self.slots].index(slot)
        function = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * 12)((table or self.table)[index])
        return function(*arguments, *[None] * (12 - len(arguments)))

    def error_of(self, slot, *arguments, table=None):
        if (status := self.call(slot, *arguments, table=table)) is None:
            return None
        code = self.call("GetErrorCode", status, result=ctypes.c_int)
        message = self.call("GetErrorMessage", status, result=ctypes.c_char_p).decode()
        self.call("ReleaseStatus", status)
        return code, message

    def create(self, slot, *arguments):
        made = ctypes.c_void_p()
        assert self.error_of(slot, *arguments, ctypes.byref(made)) is None
        return made


@pytest.fixture(scope="module")
def api():
    return Api()


def test_every_slot_survives_nulls_and_a_missing_one_gives_its_name(api):
    assert len(api.slots) == 415
    missing = set()
    for result, name in api.slots:
        if result != "OrtStatusPtr":
            api.call(name)
            continue
        code, message = api.error_of(name)
        if code == NOT_IMPLEMENTED:
            assert message == f"{name} is not implemented in Jitney"
            missing.add(name)
    assert {"AddInitializer", "RegisterCustomOpsLibrary_V2", "RunOptionsAddActiveLoraAdapter"} <= missing
    assert not {"Run", "RunAsync", "RunWithBinding"} & missing


def test_the_slots_of_later_versions_and_of_other_tables_are_filled(api):
    assert api.error_of(417) == (
        NOT_IMPLEMENTED,
        "KernelInfoGetAttributeArray_string is not implemented in Jitney",
    )
    assert api.error_of(428) == (NOT_IMPLEMENTED, "the function in slot 428 is not implemented in Jitney")
    compile_api = api.call("GetCompileApi", result=ctypes.POINTER(ctypes.c_void_p))
    assert "CreateModelCompilationOptions" in api.error_of(1, table=compile_api)[1]

    options, mode = api.create("CreateSessionOptions"), ctypes.c_int()
    api.call("SetSessionExecutionMode", options, 1)
    assert (api.error_of(420, options, ctypes.byref(mode)), mode.value) == (None, 1)
    api.call("ReleaseSessionOptions", options)


@pytest.mark.parametrize(
    ("variables", "entries", "expected"),
    [
        ({}, {"jitney.precision": "bf16", "jitney.disabled_passes": "fuse,simplify"}, None),
        ({}, {"jitney.precision": "f7"}, "f7"),
        ({}, {"jitney.disabled_passes": "fuse,polish"}, '"polish"'),
        ({}, {"jitney.precison": "bf16"}, "precison"),
        ({"JITNEY_ORT_MAX_PLANS": "0"}, {}, "max_plans"),
        ({"JITNEY_ORT_MAX_PLANS": "0"}, {"jitney.max_plans": "1"}, None),
        ({}, {"session.gqa_value_layout": "BNSH", "session.disable_prepacking": "1"}, None),
        ({}, {"session.gqa_value_layout": "BNHS"}, "cannot honour"),
    ],
)
def test_options_come_from_entries_and_the_environment(
    api, tmp_path, monkeypatch, variables, entries, expected
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    env, options, session = (
        api.create("CreateEnv", 3, b""),
        api.create("CreateSessionOptions"),
        ctypes.c_void_p(),
    )
    for key, value in entries.items():
        assert api.error_of("AddSessionConfigEntry", options, key.encode(), value.encode()) is None
    path = bytes(write_models(tmp_path) / "affine.onnx")
    error = api.error_of("CreateSession", env, path, options, ctypes.byref(session))
    assert error is None if expected is None else expected in error[1]
    for name, made in (("Session", session), ("SessionOptions", options), ("Env", env)):
        api.call(f"Release{name}", made)
