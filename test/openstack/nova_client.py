"""Takes Nova's own SchedulerReportClient through the life of a host and an instance. Usage: nova_client.py URL"""

import sys
import uuid

# As in Nova's services. Its provider trees can be copied only with green locks.
import nova.monkey_patch
from keystoneauth1 import adapter, session, token_endpoint
from nova import context, exception, objects

objects.register_all()

from nova.scheduler import utils
from nova.scheduler.client import report

host, gpu, instance, rival, migration, zone = (str(uuid.uuid4()) for _ in range(6))
admin = context.get_admin_context()
connection = session.Session(auth=token_endpoint.Token(sys.argv[1], "admin"))
# Like the adapter that Nova gets from the SDK, it returns error responses and does not raise them.
client = report.SchedulerReportClient(adapter.Adapter(connection, service_type="placement", raise_exc=False))


def assert_equal(actual, expected):
    assert actual == expected, f"{actual!r} is not {expected!r}"


def get_allocations(consumer):
    allocations = client.get_allocations_for_consumer(admin, consumer)
    return {provider: share["resources"] for provider, share in allocations.items()}


def get_candidates(**extra_specs):
    flavor = objects.Flavor(vcpus=2, memory_mb=512, root_gb=0, ephemeral_gb=0, swap=0, extra_specs=extra_specs)
    spec = objects.RequestSpec(flavor=flavor, is_bfv=False)
    return client.get_allocation_candidates(admin, utils.ResourceRequest.from_request_spec(spec))


def claim_resources(consumer, request, version):
    return client.claim_resources(admin, consumer, request, "one", "ann", version)


# A compute node reports itself.
compute = {"VCPU": {"total": 8, "allocation_ratio": 4.0}, "MEMORY_MB": {"total": 4096}}
tree = client.get_provider_tree_and_ensure_root(admin, host, name="compute1")
tree.update_inventory(host, {**compute, "VGPU": {"total": 1}, "CUSTOM_GOLD": {"total": 1}})
tree.update_traits(host, ["CUSTOM_FAST", "HW_CPU_X86_AVX"])
client.update_from_provider_tree(admin, tree)
client.aggregate_add_host(admin, zone, host_name="compute1")
client.clear_provider_cache()
reported = client.get_provider_tree_and_ensure_root(admin, host).data(host)
assert_equal((reported.traits, reported.aggregates), ({"CUSTOM_FAST", "HW_CPU_X86_AVX"}, {zone}))
assert_equal(reported.inventory["VCPU"]["allocation_ratio"], 4.0)
try:
    client.get_provider_tree_and_ensure_root(admin, str(uuid.uuid4()), name="compute1")
    sys.exit("A second provider got the same name")
except exception.ResourceProviderCreationFailed:
    pass

# The scheduler finds it and claims it. Then its only GPU is gone.
expected = {"VCPU": 2, "MEMORY_MB": 512, "VGPU": 1}
(request,), summaries, version = get_candidates(**{"resources:VGPU": "1", "trait:CUSTOM_FAST": "required"})
assert_equal(summaries[host]["resources"]["VCPU"], {"capacity": 32, "used": 0})
assert_equal(claim_resources(instance, request, version), True)
assert_equal(claim_resources(rival, request, version), False)
assert_equal(get_allocations(instance), {host: expected})
assert_equal(client.get_usages_counts_for_quota(admin, "one", "ann")["user"], {"cores": 2, "ram": 512})

# A migration takes the allocations over, and gives them back.
assert_equal(client.move_allocations(admin, instance, migration), True)
assert_equal((get_allocations(instance), get_allocations(migration)), ({}, {host: expected}))
assert_equal(client.move_allocations(admin, migration, instance), True)

# The GPU moves to a child provider while it is in use, which takes a reshape.
client.clear_provider_cache()
tree = client.get_provider_tree_and_ensure_root(admin, host)
tree.new_child("compute1_gpu", host, uuid=gpu)
tree.update_inventory(host, compute)
tree.update_inventory(gpu, {"VGPU": {"total": 2}})
allocations = client.get_allocations_for_provider_tree(admin, "compute1")
shares = allocations[instance]["allocations"]
shares[gpu] = {"resources": {"VGPU": shares[host]["resources"].pop("VGPU")}}
client.update_from_provider_tree(admin, tree, allocations=allocations)
assert_equal(get_allocations(instance), {host: {"VCPU": 2, "MEMORY_MB": 512}, gpu: {"VGPU": 1}})
(request,), _, _ = get_candidates(**{"resources_GPU:VGPU": "1"})
assert_equal(request["mappings"], {"": [host], "_GPU": [gpu]})

# The instance and then the node are deleted.
assert_equal(client.delete_allocation_for_instance(admin, instance), True)
assert_equal(get_allocations(instance), {})
client.delete_resource_provider(admin, objects.ComputeNode(uuid=host, host="compute1", hypervisor_hostname="compute1"))
assert_equal(client.get_providers_in_tree(admin, host), [])
print("Nova's client reported, searched, claimed, moved, reshaped and deleted")
