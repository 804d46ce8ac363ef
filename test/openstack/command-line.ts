import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { getProviderId } from '../support/fleet.ts';
import type { Endpoint } from './endpoint.ts';

const [host, gpu, vm, zone] = ['host', 'gpu', 'vm', 'zone'].map(getProviderId);
const owner = '--project-id one --user-id ann';

/** A leading number is the microversion, and "!" marks a command that must fail. Placement's rows have no order. */
const SESSION = `
  resource class create CUSTOM_GOLD
  resource class show CUSTOM_GOLD
  resource class set CUSTOM_TIN
  resource class delete CUSTOM_TIN
  trait create CUSTOM_FAST
  trait show CUSTOM_FAST
  trait list --name startswith:CUSTOM
  1.0 resource provider create host --uuid ${host}
  resource provider create gpu --uuid ${gpu} --parent-provider ${host}
  ! resource provider create host
  resource provider set ${gpu} --name gpu0
  resource provider list --sort-column name
  resource provider inventory set ${host} --resource VCPU=8 --resource VCPU:allocation_ratio=4 --resource DISK_GB=99 --sort-column resource_class
  resource provider inventory set ${gpu} --resource CUSTOM_GOLD=2
  resource provider inventory class set ${host} DISK_GB --total 100 --reserved 10
  resource provider inventory show ${host} VCPU
  ! resource provider inventory set ${host} --resource VCPU=0
  resource provider trait set ${gpu} --trait CUSTOM_FAST
  resource provider trait list ${gpu}
  1.1 resource provider aggregate set ${host} --aggregate ${zone}
  ! resource provider aggregate set ${host} --aggregate ${zone} --generation 0
  resource provider aggregate list ${host}
  resource provider list --member-of ${zone} --resource VCPU=2
  allocation candidate list --resource VCPU=2 --member-of ${zone}
  1.10 allocation candidate list --resource VCPU=2
  allocation candidate list --group 1 --resource CUSTOM_GOLD=1 --required CUSTOM_FAST
  resource provider allocation set ${vm} --allocation rp=${host},VCPU=2 --allocation rp=${gpu},CUSTOM_GOLD=1 ${owner} --consumer-type INSTANCE --sort-column resource_provider
  ! resource provider allocation set ${vm} --allocation rp=${host},VCPU=99 ${owner} --consumer-type INSTANCE
  resource provider allocation unset ${vm} --provider ${gpu}
  1.12 resource provider allocation show ${vm}
  resource provider show ${host} --allocations
  resource provider inventory list ${host} --sort-column resource_class
  resource provider usage show ${host} --sort-column resource_class
  1.9 resource usage show one --user-id ann
  ! resource provider inventory delete ${host}
  ! resource provider delete ${host}
  ! trait delete CUSTOM_FAST
  resource provider allocation delete ${vm}
  resource provider trait delete ${gpu}
  resource provider inventory delete ${host} --resource-class VCPU
  resource provider delete ${gpu}
  ! resource provider show ${gpu}`;

/** Runs the same `openstack` commands against both, and compares what they print. */
export async function checkCommandLine(berth: Endpoint, peer: Endpoint): Promise<void> {
  const lines = SESSION.trim().split(/\n\s*/);
  const commands = lines.map((line) => line.replace(/^! /, '').replace(/^1\.\d+/, '--os-placement-api-version $&'));
  const script = fileURLToPath(new URL('openstack_session.py', import.meta.url));
  const runOpenstack = async (endpoint: Endpoint) => {
    await endpoint.deleteAll();
    return JSON.parse((await promisify(execFile)('/usr/bin/python3', [script, endpoint.url, ...commands])).stdout);
  };
  const [ours, theirs] = await Promise.all([runOpenstack(berth), runOpenstack(peer)]);
  for (const [index, line] of lines.entries()) {
    assert.deepEqual({ line, ...ours[index] }, { line, ...theirs[index] });
    assert.equal(ours[index].status !== 0, line.startsWith('!'), `${line}\n${ours[index].output}`);
  }
  console.log(`${lines.length} commands printed the same`);
}
