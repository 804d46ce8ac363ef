import { execFileSync } from 'node:child_process';
import { utimesSync } from 'node:fs';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { Client } from '../../src/cli/client/client.ts';
import { parseInstant, parseTime } from '../../src/cli/options.ts';
import { buildClaim, getProviderId, useBerth } from '../support/berth.ts';
import { CLI } from '../support/processes.ts';
import { createCliRunner } from './run.ts';
import { useTemporaryFiles } from './temporary-files.ts';

const berth = useBerth();
const runCli = createCliRunner(berth);
const writeFile = useTemporaryFiles();
const runLine = (line: string) => runCli(line.split(' '));
const runJson = async (line: string) => JSON.parse((await runLine(`${line} --json`)).stdout);
const listConsumerIds = async (options = '') => (await runJson(`consumers${options}`)).map(({ id }: any) => id);

beforeEach(async () => {
  await berth.syncTrees('n1{VCPU:4} @A; n2{VCPU:4} @A; n3{VCPU:4}');
  await berth.mutateOrThrow('setAggregate', {
    id: getProviderId('A'),
    name: 'left',
    metadata: [{ key: 'rack', value: '7' }],
  });
});

test('schedule, consumers and release manage a consumer by name', async () => {
  expect(
    (await runLine('schedule a resources=VCPU:3 --host n2 --label team=x --max-run 1h --preemptible')).stdout,
  ).toBe('CONSUMER  HOST  PROVIDER  RESOURCES\na         n2    n2        VCPU:3\n');
  expect(await runLine('schedule a resources=VCPU:1')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('already exists'),
  });
  expect((await runLine('schedule b resources=VCPU:5')).code).toBe(2);
  expect((await runJson('schedule b resources=VCPU:1 --dry-run')).consumerId).toBe('b');
  await runLine('schedule c resources=VCPU:1 --host n1 --project other');

  expect((await runLine('consumers')).stdout).toMatch(/^a +default +n2 +VCPU:3 +\d+s +team=x$/m);
  const expectedByOptions = {
    ' --label team=x': ['a'],
    ' --host n1': ['c'],
    ' --project other': ['c'],
    ' b c': ['c'],
    ' --older-than 1h': [],
    ' --newer-than 1h': ['a', 'c'],
    ' --first 1': ['a'],
  };
  for (const [options, expected] of Object.entries(expectedByOptions))
    expect(await listConsumerIds(options), options).toEqual(expected);

  expect((await berth.queryData('{ consumer(id: "a") { preemptible runDeadline } }')).consumer).toEqual({
    preemptible: true,
    runDeadline: expect.any(String),
  });
  const [{ generation }] = await runJson('consumers a');
  expect((await runLine(`release a --generation ${generation + 1}`)).code).toBe(1);
  expect(await runJson(`release a --generation ${generation}`)).toEqual({ releasedIds: ['a'], cancelledIds: [] });
  expect(await listConsumerIds()).toEqual(['c']);
});

test("a member's token works in its own project, and exits with 4 outside it", async () => {
  const token = ` --token ${await berth.createToken('member', 'mine')}`;
  expect((await runLine(`schedule a resources=VCPU:1${token}`)).code).toBe(0);
  expect(await runJson(`consumers${token}`)).toMatchObject([{ id: 'a', projectId: 'mine' }]);
  expect(await runJson(`history a${token}`)).toMatchObject([{ action: 'CREATED' }]);
  expect((await runLine(`schedule b resources=VCPU:1 --project other${token}`)).code).toBe(4);
  expect((await runLine(`cordon n1${token}`)).code).toBe(4);
});

test('enqueue expands ranges, and queues shows what waits and why', async () => {
  await berth.mutateOrThrow('setQueue', { name: 'ci' });
  await berth.mutateOrThrow('setQueue', { name: 'idle' });
  expect((await runLine('enqueue job[1-4] resources=VCPU:4 --queue ci')).stdout).toContain('3 granted, 1 waiting.');
  expect((await runLine('queues --waiting')).stdout).toMatch(/^QUEUE.*\nci +1 +1 +\d+s +3 +VCPU:12\n$/);
  expect((await runLine('queues ci')).stdout).toMatch(/^job4 +default +0 +VCPU:4 +\d+s +.*VCPU/m);
  expect(await runLine('queues typo')).toMatchObject({ code: 1, stderr: 'berth: No queue is named "typo"\n' });
  expect(await runJson('release job[3-4]')).toEqual({ releasedIds: ['job3'], cancelledIds: ['job4'] });
});

test('cordon takes ranges and racks, and history shows it', async () => {
  expect(await runLine('cordon n[1-4]')).toMatchObject({ code: 1, stderr: expect.stringContaining('"n4"') });
  expect(await runJson('cordon --rack 7 --reason power')).toEqual({ changed: ['n1', 'n2'], unchanged: [] });
  expect(await runJson('cordon n[2-3]')).toEqual({ changed: ['n3'], unchanged: ['n2'] });
  expect((await runLine('schedule a resources=VCPU:1')).code).toBe(2);
  expect(await runJson('uncordon n3 --rack left')).toEqual({ changed: ['n3', 'n1', 'n2'], unchanged: [] });
  expect((await runLine('history n1 --first 1')).stdout).toMatch(
    / updateResourceProvider +provider +n1 +updated cordonReason\n$/,
  );
  expect((await runJson('history n2 --first 2')).map(({ after }: any) => after.cordonReason)).toEqual([null, 'power']);
  expect(await runJson('history --since 0s')).toEqual([]);
  expect(await runJson('history n1 --kind provider --since 1h --first 2')).toHaveLength(2);
});

test('an empty host name, as from an unset variable, is an error', async () => {
  expect(await runCli(['cordon', ''])).toMatchObject({ code: 1, stderr: expect.stringContaining('No provider has') });
});

test.each([parseInstant, parseTime])('%o rejects a day that does not exist, and a time without an offset', (parse) => {
  expect(parse('2030-02-28T13:00+01:00').toISOString()).toBe('2030-02-28T12:00:00.000Z');
  for (const text of ['2030-02-30T12:00Z', '2030-02-28T12:00']) expect(() => parse(text)).toThrow('Expected');
});

describe('audit', () => {
  const sendClaim = (id: string, generation?: number) =>
    berth.mutateOrThrow('claim', { claims: [buildClaim(id, { n1: 'VCPU:1' }, { generation })] });

  beforeEach(async () => {
    for (const id of ['live', 'orphan', 'reused']) await sendClaim(id);
  });

  test('releases only when told to, and never a consumer that is newer than the list', async () => {
    const path = writeFile('live.txt', 'live\r\nmissing\r\n\r\n');
    const listedAt = new Date(
      Math.max(...(await runJson('consumers')).map(({ updatedAt }: any) => Date.parse(updatedAt))) + 1,
    );
    utimesSync(path, listedAt, new Date(listedAt.getTime() + 1));
    await vi.waitUntil(() => berth.store.now() > listedAt.getTime() + 2);
    await sendClaim('newer');
    expect((await runJson(`audit ${path} --release`)).releasedIds).toEqual([]);
    expect(await runLine(`audit ${path} --grace 0`)).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('2 orphans, 1 missing, 1 too recent to judge.'),
    });

    // "reused" is written again between the audit's read and its release.
    const [{ generation }] = await runJson('consumers reused');
    using mutate = vi.spyOn(Client.prototype, 'mutate').mockImplementationOnce(async function (this: Client, ...args) {
      await sendClaim('reused', generation);
      return mutate.apply(this, args);
    });
    expect((await runJson(`audit ${path} --grace 0 --release`)).releasedIds).toEqual(['orphan']);
    expect(await listConsumerIds()).toEqual(['live', 'newer', 'reused']);
  });

  test.each([
    ['', 'No id in'],
    ['web-1\nweb-2', 'No id in'],
    ['live\n| orphan | ACTIVE |', ':2: "| orphan | ACTIVE |" is not a single id'],
    ['["live",\n{"id": "orphan"}]', ':2: [1]: must be text'],
  ])('releases nothing for the list %j', async (content, message) => {
    const asOf = new Date(Date.now() + 500).toISOString();
    const result = await runLine(`audit ${writeFile('live.txt', content)} --release --grace 0 --as-of ${asOf}`);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
    expect(await listConsumerIds()).toHaveLength(3);
  });

  test('needs the time of a list on standard input', async () => {
    expect((await runCli(['audit', '-'], { stdin: '["live", "orphan", "reused"]' })).code).toBe(0);
    expect((await runCli(['audit', '-', '--release'], { stdin: 'live' })).stderr).toContain('--as-of');
  });
});

test('completion offers commands, options and choices', async () => {
  const getCompletions = async (...words: string[]) =>
    (await runCli(['__complete', '--', ...words])).stdout.split('\n').slice(0, -1);
  expect(await getCompletions('unc')).toEqual(['uncordon']);
  expect(await getCompletions('import', 'placement', '--up')).toEqual(['--update']);
  expect(await getCompletions('usage', '--by', 'z')).toEqual(['zone']);
  expect(await getCompletions('apply', '')).toEqual([]);
  const script = `berth() { "${process.execPath}" "${CLI}" "$@"; }\n${(await runLine('completion bash')).stdout}
    COMP_WORDS=(berth convert ''); COMP_CWORD=2; _berth; echo "\${COMPREPLY[@]}"`;
  expect(execFileSync('bash', ['-c', script], { encoding: 'utf8' })).toBe('hwloc kubernetes slurm\n');
});
