import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { buildConsumer, useBerth } from '../support/berth.ts';
import { createTemporaryDirectory } from '../support/processes.ts';
import { buildRequest, createScheduleFunction } from './support.ts';

// The first filter is the documented example. The weighers have the two documented signatures.
const PLUGIN = `
  const rule = (name, fields) => ({ name, description: name, ...fields });
  const hang = () => { for (;;); };
  export default {
    filters: [
      {
        name: 'no-canaries',
        description: 'Rules out the hosts whose names begin with "canary".',
        prepare: () => (host) => !host.root.name.startsWith('canary'),
      },
      rule('hangs-for-some', { prepare: ({ consumer }) => (consumer.projectId === 'unlucky' ? hang : () => true) }),
      rule('throws', { prepare: () => () => { throw new Error('no verdict'); } }),
      rule('lists-context', { prepare(context) { throw new Error(Object.keys(context).join()); } }),
    ],
    weighers: [
      rule('ends-in-b', { weighs: 'candidates', prepare: () => ({ host }) => Number(host.root.name.endsWith('b')) }),
      rule('ends-in-c', { weighs: 'hosts', prepare: () => (host) => Number(host.root.name.endsWith('c')) }),
      rule('hangs', { weighs: 'candidates', prepare: () => hang }),
      rule('too-high', { weighs: 'hosts', prepare: () => () => 2 }),
    ],
  };`;
const pluginPath = join(createTemporaryDirectory(), 'plugin.mjs');
writeFileSync(pluginPath, PLUGIN);

const berth = useBerth({ plugins: [pluginPath] });
const scheduleOne = createScheduleFunction(berth);
const setPolicy = (fields: object) => berth.mutateOrThrow('setPolicy', { name: 'policy', ...fields });

async function getErrorMessage(consumer = buildConsumer('new')): Promise<string> {
  const { errors } = await berth.mutate('schedule', { consumer, request: buildRequest('VCPU:2') });
  return errors[0].message;
}

beforeEach(() => berth.syncTrees('canary{VCPU:4}; a{VCPU:4}; b{VCPU:4}; c{VCPU:4}'));

test.each([
  [{ filters: [{ name: 'no-canaries' }] }, 'a'],
  [{ weighers: [{ name: 'ends-in-b' }] }, 'b'],
  [{ weighers: [{ name: 'ends-in-c' }] }, 'c'],
])('%j tells apart hosts in the same state', async (policy, expected) => {
  await setPolicy(policy);
  expect(await scheduleOne('VCPU:1')).toBe(expected);
});

test.each([
  [{ filters: [{ name: 'throws' }] }, 'Rule "throws" failed: no verdict'],
  [
    { weighers: [{ name: 'too-high' }] },
    'Rule "too-high" failed: it returned the score 2, which is not between 0 and 1',
  ],
  [{ filters: [{ name: 'lists-context' }] }, 'Rule "lists-context" failed: consumer,request,hints,serverGroup'],
  [{ weighers: [{ name: 'hangs' }] }, 'Rule "hangs" failed: it did not finish within 1000 ms'],
])('%j fails its request', async (policy, expected) => {
  await setPolicy(policy);
  expect(await getErrorMessage()).toBe(expected);
  await setPolicy({});
  expect(await scheduleOne('VCPU:2')).toBe('canary');
});

test('a filter that hangs during a resize leaves the consumer in place, and other projects unaffected', async () => {
  const { placement } = await berth.mutateOrThrow(
    'schedule',
    { consumer: buildConsumer('vm', { projectId: 'unlucky' }), request: buildRequest('VCPU:4') },
    'placement { consumer { generation } }',
  );
  await setPolicy({ filters: [{ name: 'hangs-for-some' }] });
  const consumer = buildConsumer('vm', { projectId: 'unlucky', generation: placement.consumer.generation });
  expect(await getErrorMessage(consumer)).toBe('Rule "hangs-for-some" failed: it did not finish within 1000 ms');
  const hosts = [];
  for (let count = 0; count < 4; count++) hosts.push(await scheduleOne('VCPU:4'));
  expect(hosts).toEqual(['a', 'b', 'c', 'NO_VALID_HOST']);
});
