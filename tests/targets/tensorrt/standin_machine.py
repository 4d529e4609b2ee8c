"""Variables under which any process finds three GPUs and a TensorRT 11 on them, all stand-ins."""

import os
import subprocess

from tests.support import ROOT

OTHERS = (("Second GPU", (8, 9)), ("Turing GPU", (7, 5)))

DRIVER = """
#include <string.h>
static const char *names[] = {"Stand-in GPU", "Second GPU", "Turing GPU"};
static const int capabilities[][2] = {{8, 6}, {8, 9}, {7, 5}};
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = 3; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strncpy(name, names[device], size); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 8000000000ul * (device + 1); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = capabilities[device][which - 75]; return 0; }
"""
MODULE = f"""
import sys
import tensorrt_rtx
from tests.targets.tensorrt.standin_cuda import Driver
from tests.targets.tensorrt.standin_tensorrt import stand_in
from workbench_resources.tensorrt import gpu

driver = Driver(*{OTHERS})
gpu.load_driver = lambda: driver
module = sys.modules["tensorrt"] = stand_in(tensorrt_rtx, driver)
module.__version__, module.init_libnvinfer_plugins, module.__spec__ = "11.4.0.106", lambda *_: True, __spec__
"""


def gpu_machine(folder):
    folder.mkdir()
    (folder / "tensorrt.py").write_text(MODULE)
    compiling = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(compiling, input=DRIVER, text=True, check=True)
    path = os.pathsep.join(filter(None, [str(folder), str(ROOT), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "LD_LIBRARY_PATH": str(folder)}
