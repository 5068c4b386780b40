"""Which devices the Vulkan loader offers. As a program, it prints `hardware` or `software`."""

import ctypes
from typing import List, NamedTuple, Optional

_CPU = 4  # VK_PHYSICAL_DEVICE_TYPE_CPU


class Gpu(NamedTuple):
    name: str
    software: bool


class _Properties(ctypes.Structure):
    """The start of VkPhysicalDeviceProperties, and room for the rest."""

    _fields_ = (
        ("ids", ctypes.c_uint32 * 4),
        ("type", ctypes.c_uint32),
        ("name", ctypes.c_char * 256),
        ("rest", ctypes.c_uint64 * 256),
    )


def best() -> Optional[Gpu]:
    """The device that an engine is expected to choose: hardware, if there is any."""
    return min(_devices(), key=lambda gpu: gpu.software, default=None)


def _devices() -> List[Gpu]:
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return []
    # A VkInstanceCreateInfo that has its type and asks for nothing.
    request, instance = (ctypes.c_uint64 * 8)(1), ctypes.c_void_p()
    if vulkan.vkCreateInstance(request, None, ctypes.byref(instance)) != 0:
        return []
    count, handles = ctypes.c_uint32(32), (ctypes.c_void_p * 32)()
    failed = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0
    found = []
    for handle in [] if failed else handles[: count.value]:
        properties = _Properties()
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), ctypes.byref(properties))
        found.append(Gpu(properties.name.decode("utf-8", "replace"), properties.type == _CPU))
    vulkan.vkDestroyInstance(instance, None)
    return found


if __name__ == "__main__":
    gpu = best()
    print("none" if gpu is None else "software" if gpu.software else "hardware")
