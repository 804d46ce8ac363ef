import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, vi } from 'vitest';
import { LIMITS } from '../../src/domain/limits.ts';
import { loadRegistry } from '../../src/planning/plugins.ts';
import { getProviderId, useBerth } from '../support/berth.ts';
import { createTemporaryDirectory } from '../support/processes.ts';
import { buildItem, createItemsOfSizes } from './support.ts';

const directory = createTemporaryDirectory();
function writePlugin(name: string, text: string): string {
  writeFileSync(join(directory, name), text);
  return join(directory, name);
}

const documented = readFileSync(new URL('../../docs/batches.md', import.meta.url), 'utf8').match(
  /```js\n(.*?)```/s,
)![1]!;
const heartbeat = join(directory, 'heartbeat');
const faulty = `
  import { appendFileSync } from 'node:fs';
  const plans = {
    throws() { throw new Error('no plan'); },
    loops() { for (;;); },
    exits() { process.exit(1); },
    async waits() {},
    forges: (trial) => void trial.place(trial.items[0], { position: 0 }),
    repeats(trial) { for (const host of [trial.hosts[0], trial.hosts[0]]) trial.place(trial.items[0], host); },
    overfills(trial) { for (const item of trial.items) trial.place(item, trial.hosts[0]); },
    tampers(trial) {
      trial.hosts[0].root.inventories.get('VCPU').capacity = 1000;
      trial.room.refresh(trial.hosts[0]);
      plans.overfills(trial);
    },
    idles() {},
    sleeps() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); },
    writesHeartbeat() { for (;;) appendFileSync(${JSON.stringify(heartbeat)}, '.'); },
  };
  export default { strategies: Object.entries(plans).map(([name, plan]) => ({ name, description: '', plan })) };`;

const berth = useBerth({ plugins: [writePlugin('documented.mjs', documented), writePlugin('faulty.mjs', faulty)] });
const scheduleBatch = (input: object) =>
  berth.mutate('scheduleBatch', input, 'hostsUsed unplaced { reason } placements { candidate { host { name } } }');
const getUsedCpus = () => berth.store.fleet.trees.get(getProviderId('h'))!.inventories.get('VCPU')!.used;

function startLongBatch(strategy: string, signal: AbortSignal, token = berth.adminToken): Promise<Response> {
  const query = 'mutation($input: ScheduleBatchInput!) { scheduleBatch(input: $input) { errors { code } } }';
  return fetch(`${berth.url}/graphql`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'x-auth-token': token },
    body: JSON.stringify({
      query,
      variables: { input: { items: createItemsOfSizes([1]), strategy, timeLimitMs: 60_000 } },
    }),
    signal,
  });
}

it('the example in the docs packs as best fit decreasing, under its own filter', async () => {
  await berth.syncTrees('canary{VCPU:7}; h1{VCPU:12}; h2{VCPU:10}; h3{VCPU:20}');
  await berth.mutateOrThrow('setPolicy', {
    name: 'all',
    strategy: 'best-fit-decreasing',
    filters: [{ name: 'no-canaries' }],
  });
  const { placements } = await scheduleBatch({ items: createItemsOfSizes([3, 5, 7, 6]) });
  expect(placements.map(({ candidate }: any) => candidate.host.name)).toEqual(['h2', 'h1', 'h2', 'h1']);
});

it.each([
  ['throws', 'no plan'],
  ['loops', 'still running'],
  ['exits', 'exited with code: 1'],
  ['waits', 'synchronously'],
  ['forges', 'not one of trial.hosts'],
  ['repeats', 'already placed'],
])('a strategy that %s fails that batch alone', async (strategy, cause) => {
  await berth.syncTrees('h{VCPU:8}');
  const { errors } = await scheduleBatch({ items: createItemsOfSizes([1]), strategy, timeLimitMs: 0 });
  expect(errors).toMatchObject([{ message: expect.stringMatching(`Strategy "${strategy}" failed: .*${cause}`) }]);
  expect(getUsedCpus()).toBe(0);
  expect(await scheduleBatch({ items: createItemsOfSizes([1]), strategy: 'optimize' })).toMatchObject({
    errors: [],
    hostsUsed: 1,
  });
});

it.each(['overfills', 'tampers'])('a strategy that %s cannot oversell', async (strategy) => {
  await berth.syncTrees('h{VCPU:8}');
  const { unplaced } = await scheduleBatch({ items: createItemsOfSizes([4, 4, 4]), strategy, atomic: false });
  expect([getUsedCpus(), unplaced.length]).toEqual([8, 1]);
});

it('says so when a strategy leaves out what would fit', async () => {
  await berth.syncTrees('h{VCPU:8}');
  const { unplaced } = await scheduleBatch({ items: createItemsOfSizes([1]), strategy: 'idles' });
  expect(unplaced).toEqual([{ reason: 'It would fit, but the strategy left it out.' }]);
});

it('one tenant can neither take every thread nor queue without bound', async () => {
  await berth.syncTrees('h{VCPU:8}');
  const token = await berth.createToken('member', 'project');
  const controller = new AbortController();
  const requests = Array.from({ length: LIMITS.waitingBatches + 2 }, () =>
    startLongBatch('sleeps', controller.signal, token),
  );
  expect(await (await Promise.race(requests)).text()).toContain('LIMIT_EXCEEDED');
  expect(await scheduleBatch({ items: createItemsOfSizes([1]), strategy: 'optimize' })).toMatchObject({
    errors: [],
    hostsUsed: 1,
  });
  controller.abort();
  await Promise.allSettled(requests);
});

it('a long plan lets other writes through, and ends when its client disconnects', async () => {
  await berth.syncTrees('h{VCPU:8}');
  const controller = new AbortController();
  const request = startLongBatch('writesHeartbeat', controller.signal);
  await vi.waitUntil(() => existsSync(heartbeat), 30_000);
  await berth.mutateOrThrow('schedule', buildItem('other', 'resources=VCPU:2'));

  controller.abort();
  await expect(request).rejects.toThrow();
  await vi.waitUntil(async () => {
    const before = readFileSync(heartbeat).length;
    await sleep(500);
    return readFileSync(heartbeat).length === before;
  }, 30_000);
  expect(getUsedCpus()).toBe(2);
});

it.each([
  ['export const filters = [];', /default: .*expected object/],
  ['export default { strategys: [] };', /strategys/],
  ['export default { strategies: [{ name: "x", description: "" }] };', /strategies\.0\.plan: must be a function/],
  ['export default { strategies: [{ name: "stack", description: "", plan() {} }] };', /More than one strategy/],
])('a faulty plugin is refused at the start: %s', async (text, message) => {
  await expect(loadRegistry([writePlugin(`${getProviderId(text)}.mjs`, text)])).rejects.toThrow(message);
});
