import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { Client } from '../../src/cli/client/client.ts';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';
import { CLI } from '../support/processes.ts';
import { createCliRunner } from './run.ts';
import { useTemporaryFiles } from './temporary-files.ts';

const berth = useBerth();
const writeFile = useTemporaryFiles();
const logPath = writeFile('moves.log', '');
const env = { XDG_STATE_HOME: dirname(logPath), LOG: logPath };
const runCli = (...args: string[]) => createCliRunner(berth)(args, { env });
const readLog = () => readFileSync(logPath, 'utf8').split('\n').slice(0, -1);

const LOG_MOVE = 'echo "$BERTH_CONSUMER_ID $BERTH_SOURCE_HOST>$BERTH_DESTINATION_HOST$BERTH_RESUMED" >> "$LOG"';

function sendClaim(id: string, host: string, cpuCount: number, fields?: object) {
  return berth.mutateOrThrow('claim', { claims: [buildClaim(id, { [host]: `VCPU:${cpuCount}` }, fields)] });
}

/** By consumer id: its host, or "source>destination" during a move. */
async function getLocations() {
  const { consumers } = await berth.queryData(
    '{ consumers { nodes { id host { name } move { destination { name } } } } }',
  );
  return Object.fromEntries(
    consumers.nodes.map(({ id, host, move }: any) => [id, move ? `${host.name}>${move.destination.name}` : host.name]),
  );
}

beforeEach(async () => {
  writeFile('moves.log', '');
  await berth.syncTrees('a{VCPU:8}; b{VCPU:8}');
  await sendClaim('x', 'a', 2);
  await sendClaim('y', 'a', 2);
});

test('drain cordons, prints the plan, and names what cannot move', async () => {
  const getCordon = () => berth.store.fleet.trees.findByName('a')[0]!.record.cordonReason;
  expect((await runCli('drain', 'a', '--dry-run')).stdout).toMatch(
    /^ +1 +x +a +b +VCPU:2\n.*Consumers remaining: 2 -> 0\.\n$/ms,
  );
  expect(getCordon()).toBeNull();
  await sendClaim('pinned', 'a', 1, { movable: false });
  expect(await runCli('drain', 'a')).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('pinned cannot move: '),
  });
  expect([getCordon(), await getLocations()]).toEqual(['Drain', { x: 'a', y: 'a', pinned: 'a' }]);
});

test('finishes a move if its command succeeds, aborts it otherwise, and passes ids as text', async () => {
  const id = '$(echo expanded); "z"';
  await sendClaim(id, 'a', 1);
  const { code, stdout } = await runCli(
    'drain',
    'a',
    '--json',
    '--execute',
    `${LOG_MOVE}; [ "$BERTH_CONSUMER_ID" != y ]`,
  );
  expect([code, JSON.parse(stdout).failedIds]).toEqual([1, ['y']]);
  expect(readLog().sort()).toEqual([`${id} a>b`, 'x a>b', 'y a>b']);
  expect(await getLocations()).toEqual({ [id]: 'b', x: 'b', y: 'a' });
});

test('runs at most --concurrency commands at once', async () => {
  const command = 'echo start >> "$LOG"; sleep 0.1; echo end >> "$LOG"';
  expect((await runCli('drain', 'a', '--concurrency', '1', '--execute', command)).code).toBe(0);
  expect(readLog()).toEqual(['start', 'end', 'start', 'end']);
});

test('plans again if a stage is stale', async () => {
  await runCli('cordon', 'a');
  using mutate = vi.spyOn(Client.prototype, 'mutate').mockImplementationOnce(async function (this: Client, ...args) {
    await sendClaim('competitor', 'b', 8, { movable: false });
    await berth.syncTrees('c{VCPU:8}');
    return mutate.apply(this, args);
  });
  expect(await runCli('drain', 'a', '--execute', LOG_MOVE)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('stale'),
  });
  expect(readLog().sort()).toEqual(['x a>c', 'y a>c']);
});

test.each([
  // The first command interrupts berth. After SIGKILL its outcome is unknown, so it runs again with BERTH_RESUMED=1.
  ['KILL', ['a>b', 'a>b'], ['a>b', 'a>b', 'a>b1']],
  ['INT', ['a', 'b'], ['a>b', 'a>b']],
])(
  "resumes after SIG%s, and leaves another client's move alone",
  async (signal, interruptedLocations, expectedRuns) => {
    await sendClaim('foreign', 'b', 1);
    await berth.syncTrees('c{VCPU:1}');
    await berth.mutateOrThrow('startMoves', { moves: [{ consumerId: 'foreign', hints: { host: 'c' } }] });
    const args = ['drain', 'a', '--concurrency', '1', '--execute', `${LOG_MOVE}; kill -${signal} $PPID; sleep 0.3`];
    const childEnv = { ...env, PATH: process.env.PATH, BERTH_URL: berth.url, BERTH_TOKEN: berth.adminToken };
    await once(spawn(process.execPath, [CLI, ...args], { env: childEnv, stdio: 'ignore' }), 'exit');
    const { x, y } = await getLocations();
    expect([x, y].sort()).toEqual(interruptedLocations);

    expect((await runCli('drain', 'a', '--execute', LOG_MOVE)).code).toBe(0);
    expect(await getLocations()).toEqual({ x: 'b', y: 'b', foreign: 'b>c' });
    expect(
      readLog()
        .map((line) => line.slice(2))
        .sort(),
    ).toEqual(expectedRuns);
  },
);

test('failure-impact exits with 2 if a failure would leave a consumer without a host', async () => {
  expect(await runCli('failure-impact')).toMatchObject({ code: 0, stdout: expect.stringMatching(/^a +2 +0$/m) });
  await sendClaim('z', 'b', 5);
  expect(await runCli('failure-impact')).toMatchObject({ code: 2, stdout: expect.stringMatching(/^a +2 +1$/m) });
});

test('rebalance prints the objective, and executes the plan', async () => {
  await sendClaim('z', 'b', 1);
  expect((await runCli('rebalance')).stderr).toContain('exactly one of');
  expect((await runCli('rebalance', '--defragment-for', 'resources=VCPU:8')).stdout).toContain(
    'Copies that fit: 0 -> 1.',
  );
  await berth.mutateOrThrow('setAggregate', { name: 'left', addProviderIds: [getProviderId('a')] });
  expect((await runCli('rebalance', '--consolidate', '--rack', 'left')).stdout).toContain('0 moves');
  expect((await runCli('rebalance', '--balance', 'VCPU')).stdout).toContain('Highest utilisation: 0.5 -> 0.375.');
  expect((await runCli('rebalance', '--consolidate', '--execute', LOG_MOVE)).stdout).toContain('Hosts in use: 2 -> 1.');
  expect([readLog(), await getLocations()]).toEqual([['z b>a'], { x: 'a', y: 'a', z: 'a' }]);
});

test('stops with a summary if the remaining moves depend on one that failed', async () => {
  await berth.mutateOrThrow('release', { consumerIds: ['x', 'y'] });
  await berth.syncTrees('c{VCPU:8}');
  await sendClaim('large', 'a', 6);
  await sendClaim('small', 'b', 3);
  await sendClaim('pinned', 'c', 4, { movable: false });
  const { code, stdout } = await runCli('drain', 'a', '--execute', 'false');
  expect([code, stdout.trim().split('\n').at(-1)]).toEqual([1, 'Finished 0 moves; 1 failed; 0 cannot move.']);
});
