import { expect, test } from 'vitest';
import { scheduleConsumer } from '../../src/commands/schedule.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { CommandRunner } from '../support/command-runner.ts';
import { parseAmounts, parseTrees } from '../support/fleet.ts';

/** Returns a function that schedules with no policy, and returns the host and the providers that were chosen. */
function createFleet(notation: string) {
  const runner = new CommandRunner();
  runner.run(syncProviderTrees({ trees: parseTrees(notation) }));
  return (amounts: string, device = '', count = 1) => {
    const deviceGroups = device ? [{ name: 'device', count, resources: parseAmounts(device) }] : [];
    const request = { groups: [{ resources: parseAmounts(amounts) }, ...deviceGroups] };
    const consumer = { id: `c${runner.consumers.size}`, projectId: 'p', userId: 'u' };
    const { allocations } = runner.run(scheduleConsumer({ consumer, request })).consumer;
    const providers = allocations.map(({ providerId }) => runner.fleet.trees.get(providerId)!);
    return { host: providers[0]!.host.root.name, providers: providers.map(({ name }) => name) };
  };
}

function countByHost(count: number, scheduleOne: () => { host: string }): Record<string, number> {
  const hosts = Array.from({ length: count }, () => scheduleOne().host);
  return Object.fromEntries(Array.from(Map.groupBy(hosts, String), ([host, { length }]) => [host, length]));
}

test.each([
  ['standard GPUs', 'g1..30{VCPU:96} > gpu0..7{PGPU:1}', 'PGPU:1', 8],
  ['GPUs on the root', 'g1..30{VCPU:96,PGPU:8}', 'PGPU:1', 1],
  ['FPGAs', 'g1..30{VCPU:96} > fpga0..7{FPGA:1}', 'FPGA:1', 8],
  ['shares of a GPU', 'g1..30{VCPU:96} > gpu0..3{CUSTOM_GPU_MILLI:1000}', 'CUSTOM_GPU_MILLI:500', 8],
  ['a custom class on child providers', 'g1..30{VCPU:96} > card0..7{CUSTOM_GAUDI:1}', 'CUSTOM_GAUDI:1', 8],
  ['a custom class that only some hosts have', 'g1..30{VCPU:96,CUSTOM_GAUDI:8}; plain{VCPU:8}', 'CUSTOM_GAUDI:1', 1],
])('device work packs, and leaves whole hosts: %s', (_, notation, device, copiesPerHost) => {
  const scheduleOne = createFleet(notation);
  expect(countByHost(30, () => scheduleOne('VCPU:4', device))).toEqual({ g1: 8, g2: 8, g3: 8, g4: 6 });
  const wholeHost = copiesPerHost === 1 ? device.replace(':1', ':8') : device;
  expect(Object.keys(countByHost(26, () => scheduleOne('VCPU:96', wholeHost, copiesPerHost)))).toHaveLength(26);
});

test('device work that needs more than its share of CPU still packs', () => {
  const scheduleOne = createFleet('g1..30{VCPU:96} > gpu0..7{PGPU:1}');
  expect(countByHost(12, () => scheduleOne('VCPU:14', 'PGPU:1'))).toEqual({ g1: 6, g2: 6 });
});

test('a custom class that every host has on its root is not a device', () => {
  const scheduleOne = createFleet('h1..3{VCPU:8,CUSTOM_WATTS:500}');
  expect(countByHost(3, () => scheduleOne('VCPU:1,CUSTOM_WATTS:50'))).toEqual({ h1: 1, h2: 1, h3: 1 });
});

test('plain work spreads, and takes a device host only when no plain host fits', () => {
  const scheduleOne = createFleet(`
    g1..3{VCPU:96,MEMORY_MB:960} > gpu0..7{PGPU:1}
    f{VCPU:96,MEMORY_MB:960} > fpga{FPGA:1}
    p1..6{VCPU:16,MEMORY_MB:64}`);
  const schedulePlain = () => scheduleOne('VCPU:4,MEMORY_MB:8');
  expect(countByHost(6, schedulePlain)).toEqual({ p1: 1, p2: 1, p3: 1, p4: 1, p5: 1, p6: 1 });
  expect(countByHost(18, schedulePlain)).toEqual({ p1: 3, p2: 3, p3: 3, p4: 3, p5: 3, p6: 3 });
  expect(schedulePlain().host).toMatch(/^[gf]/);
});

test('GPU work keeps off a host that also has an FPGA', () => {
  const scheduleOne = createFleet('both{VCPU:8} > a{PGPU:1}, b{FPGA:1}; gpu{VCPU:8} > c{PGPU:1}, d{PGPU:1}');
  expect(scheduleOne('VCPU:1', 'PGPU:1').host).toBe('gpu');
});

test('a job takes its CPU, memory and GPUs from one NUMA node', () => {
  const scheduleOne = createFleet(
    'h > (n0{VCPU:48,MEMORY_MB:64} > a0..3{PGPU:1}), (n1{VCPU:48,MEMORY_MB:64} > b0..3{PGPU:1})',
  );
  expect(scheduleOne('VCPU:4,MEMORY_MB:8', 'PGPU:1').providers.sort()).toEqual(['a0', 'n0']);
  expect(scheduleOne('VCPU:4,MEMORY_MB:8', 'PGPU:1', 4).providers.sort()).toEqual(['b0', 'b1', 'b2', 'b3', 'n1']);
});

test('the NUMA-local candidate is found on a host with more candidates than are compared', () => {
  const scheduleOne = createFleet('h > (n0{VCPU:8} > a0..3 > gpu{PGPU:1}), (n1{VCPU:8} > b0..11 > gpu{PGPU:1})');
  const { providers } = scheduleOne('VCPU:1', 'PGPU:1', 5);
  expect(providers.filter((name) => !name.startsWith('b'))).toEqual(['n1']);
});
