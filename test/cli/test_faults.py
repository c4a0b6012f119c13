"""A process among many, and on a machine that lacks something, behind the mock driver."""

import resource
import signal
import subprocess

from support import BUILD, MOCK
from test_tuning import LAYER, TUNE, MockTest

CUBIN = f"compile --arch sm_90a {LAYER} --emit cubin -o /dev/null"
CHECK = "check --device gpu --cases 1 --m 8 --n 16 --k 128"


class Crowd(MockTest):
    def start(self, *command):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdout=pipe, stderr=pipe, text=True
        )

    def test_16_processes_of_8_threads_compile_each_kernel_once(self):
        test = "--gtest_filter=*.EightThreadsAskForTheSameKernels"
        ranks = [self.start(BUILD / "bin/scalemm-api-test", test) for _ in range(16)]
        for output, messages in [rank.communicate(timeout=600) for rank in ranks]:
            self.assertIn("[  PASSED  ] 1 test", output)
            self.assertEqual(messages, "")
        self.assertEqual(self.compiles(), 3)
        self.assertEqual(len(list(self.cache.glob("*.smmk"))), 3)

    def test_tuners_keep_each_others_results(self):
        buckets = [8, 16, 32]
        tuners = [self.start(BUILD / "bin/scalemm", *f"{TUNE} --m {m}".split()) for m in buckets]
        for tuner in tuners:
            _, messages = tuner.communicate(timeout=600)
            self.assertEqual(tuner.returncode, 0, messages)
        self.assertEqual([result["m"] for result in self.results()], buckets)


class Machine(MockTest):
    def test_an_unsupported_gpu_or_driver_is_named(self):
        for capability in ("89", "110"):
            self.env["MOCK_CUDA_CAPABILITY"] = capability
            found = f"Mock GPU has compute capability {capability[:-1]}.{capability[-1]}"
            self.fails(CHECK, f"{found}, but scalemm needs 9.0 (H100, H200)")
        self.env["MOCK_CUDA_VERSION"] = "12080"
        self.fails(CHECK, "supports CUDA 12.8, but CUDA 13 is needed; install driver 580")

    def need_mounts(self, purpose):
        if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
            self.skipTest(f"{purpose} needs a mount namespace")

    def ptxas(self, script):
        text = (MOCK / "bin/ptxas").read_text()
        (self.folder / "bin/ptxas").write_text(text.replace("exec /bin/cat", script))

    def test_an_old_ptxas_is_passed_over_or_named(self):
        old = self.folder / "bin/ptxas"
        old.write_text(old.read_text().replace("V13.9", "V12.8"))
        self.assertRegex(self.succeeds("info").stdout, r"ptxas +13\.\d+\.\d+,")
        self.need_mounts("hiding the other toolkits")
        hide = 'mount --bind "$1" "$found" || exit'
        find = """found=$("$0" info | sed -n 's/^ptxas *13[0-9.]*, //p'); [ "$found" ]"""
        script = f'while {find}; do {hide}; done; exec "$0" {CUBIN}'
        command = ["unshare", "-rm", "sh", "-c", script, BUILD / "bin/scalemm", old]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60)
        self.assertIn(f"found no ptxas of CUDA 13 or later ({old} is version 12.8", done.stderr)

    def test_a_full_disk_costs_one_warning_and_leaves_nothing(self):
        self.need_mounts("a small disk")
        self.cache.mkdir()
        mount = "mount -t tmpfs -o size=16k,mode=700 none cache"
        script = f'{mount} && "$0" {CUBIN} && ls cache'
        process = ["unshare", "-rm", "sh", "-c", script, BUILD / "bin/scalemm"]
        done = subprocess.run(
            process, cwd=self.folder, env=self.env, capture_output=True, text=True, check=True
        )
        self.assertRegex(done.stderr, r"\A.*warning: .*No space left on device\n\Z")
        self.assertNotRegex(done.stdout, r"\.(smmk|tmp|lock)\n")

    def test_a_ptxas_that_dies_leaves_nothing_in_the_cache(self):
        self.ptxas("printf '\\177ELF half'; kill -9 $$")
        self.fails(CUBIN, "was ended by signal 9")
        # A host that ignores SIGCHLD is not told so.
        done = self.limited(lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
        self.assertIn("left an unfinished cubin", done.stderr)
        self.assertEqual(list(self.cache.glob("*.smmk")), [])

    def limited(self, restrict):
        command = [BUILD / "bin/scalemm", *CUBIN.split()]
        done = subprocess.run(
            command, env=self.env, preexec_fn=restrict, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 1, done.stderr)
        return done

    def test_a_limit_on_file_size_is_an_error_and_no_signal(self):
        done = self.limited(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
        self.assertIn("`ulimit -f` allows 1000", done.stderr)

    def test_a_function_in_cuda_and_a_warm_up_leave_the_driver_alone(self):
        self.env["MOCK_CUDA_FORBID_INIT"] = "1"
        (self.folder / "f.cu").write_text("float epilogue(float x) { return x * x; }")
        self.succeeds(f"{CUBIN} --function f.cu")
        self.succeeds(f"cache warm {LAYER} --arch sm_90a --sms 4")
