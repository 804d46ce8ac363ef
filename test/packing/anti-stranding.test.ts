import { expect, it } from 'vitest';
import { setPolicy } from '../../src/commands/policies.ts';
import { scheduleConsumer } from '../../src/commands/schedule.ts';
import { buildItem, createRunner, registry } from './support.ts';

/** Schedules the queries in order, and returns the names of the providers that it was allocated from. */
function scheduleInOrder(notation: string, queries: string[], options?: any): string[] {
  const runner = createRunner(notation);
  runner.run(setPolicy({ name: 'gpus', weighers: [{ name: 'anti-stranding', options }] }, registry));
  return queries.map((query, index) => {
    const { consumer } = runner.run(scheduleConsumer(buildItem(`c${index}`, `resources=${query}`)));
    return consumer.allocations.map(({ providerId }) => runner.fleet.trees.get(providerId)!.name).join('+');
  });
}

it('keeps work without GPUs off the CPUs that GPUs need', () => {
  expect(scheduleInOrder('gpu{VCPU:16,PGPU:2}; plain{VCPU:16}', ['VCPU:8'])).toEqual(['plain']);
});

it('sends a request that needs many CPUs to the host with the most CPUs per GPU', () => {
  expect(scheduleInOrder('lean{VCPU:16,PGPU:4}; rich{VCPU:64,PGPU:4}', ['VCPU:16,PGPU:1'])).toEqual(['rich']);
});

it('fills the fragment of a device that fits best, and leaves whole devices whole', () => {
  const queries = ['VGPU:5', 'VGPU:7', 'VGPU:3', 'VGPU:4'];
  expect(scheduleInOrder('h > a{VGPU:10}, b{VGPU:10}, c{VGPU:10}', queries)).toEqual(['a', 'b', 'b', 'a']);
});

it('protects the classes of its option', () => {
  const fleet = 'fpga{VCPU:16,FPGA:2}; plain{VCPU:16}';
  expect(scheduleInOrder(fleet, ['VCPU:8'])).toEqual(['fpga']);
  expect(scheduleInOrder(fleet, ['VCPU:8'], { classes: ['FPGA'] })).toEqual(['plain']);
});
