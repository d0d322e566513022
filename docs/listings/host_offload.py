"""Shows where each policy keeps the layers' inputs."""

import jax
from host_offload import ON_DEVICE, ON_HOST, loss


def shape(*sizes):
    return jax.ShapeDtypeStruct(sizes, "float32")


layers, x = {"up": shape(48, 1024, 4096), "down": shape(48, 4096, 1024)}, shape(131_072, 1024)
stored = {}
# --8<-- [start:residuals]
for name, policy in (("ON_DEVICE", ON_DEVICE), ("ON_HOST", ON_HOST)):
    jaxpr = jax.make_jaxpr(jax.grad(loss), static_argnums=2)(layers, x, policy)
    forward = next(each for each in jaxpr.eqns if each.primitive.name == "scan")
    stored[name] = [each.aval.str_short() for each in forward.outvars if each.aval.ndim == 3]
    print(f"{name}:", *stored[name])
# --8<-- [end:residuals]

assert ["<host>" in each for each in (*stored["ON_DEVICE"], *stored["ON_HOST"])] == [False, True]
