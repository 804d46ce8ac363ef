import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { formatTrace, generateJobs, type Job, simulateEasy, summarizeStarts } from '../bench/job-logs.ts';
import { runCli } from '../cli/run.ts';
import { useTemporaryFiles } from '../cli/temporary-files.ts';

const writeFile = useTemporaryFiles();
const POOL = 'name,VCPU\npool,8\n';
const HEADER = 'arrival_s,lifetime_s,max_run_s,vcpus,user,queue,priority';

interface SimulateOptions {
  fleet?: string;
  fleetName?: string;
  traceName?: string;
  args?: string[];
}

async function simulate(trace: string, options: SimulateOptions = {}) {
  const { fleet = POOL, fleetName = 'fleet.csv', traceName = 'trace.csv', args = ['--json'] } = options;
  const placementsPath = writeFile('placements.csv', '');
  const paths = [writeFile(fleetName, fleet), writeFile(traceName, trace)];
  const output = await runCli(['simulate', ...paths, '--placements', placementsPath, ...args]);
  const placements = readFileSync(placementsPath, 'utf8');
  const rows = placements.trim().split('\n').slice(1);
  return { ...output, placements, starts: rows.map((row) => Number(row.split(',')[1])) };
}

const simulateRows = (...rows: string[]) => simulate([HEADER, ...rows].join('\n'));

describe('a trace with queues', () => {
  it('makes requests wait, and reports waits, slowdown and utilisation over time', async () => {
    const { stdout, placements } = await simulateRows(
      '1010,5,,4,a,q,',
      '1000,100,,8,a,q,',
      '1020,100,,9,a,q,',
      '1050,100,,4,a,q,',
    );
    expect(placements).toBe('request,start_s,host\n1,1100,pool\n2,1000,pool\n4,1100,pool\n');
    expect(JSON.parse(stdout)).toEqual([
      {
        strategy: 'queues',
        placed: 3,
        unplaced: 1,
        hostsUsed: 1,
        utilisation: { VCPU: (20 + 800 + 400) / (8 * 200) },
        meanWaitSeconds: (90 + 0 + 50) / 3,
        p95WaitSeconds: 90,
        maxWaitSeconds: 90,
        meanSlowdown: (9.5 + 1 + 1.5) / 3,
        seconds: expect.any(Number),
      },
    ]);
  });

  it('prints a table, also if no time passes', async () => {
    const { stdout } = await simulate('vcpus,queue\n2,q\n', { args: [] });
    expect(stdout).toMatch(
      /VCPU % +Mean wait s +p95 wait s +Longest wait s +Mean slowdown +Seconds\nqueues +1 +0 +1 +25 +0 +0 +0 +1 /,
    );
  });

  it('serves by priority, and backfills by max_run_s and not by lifetime_s', async () => {
    const { starts } = await simulateRows('0,100,100,4,a,q,', '1,50,50,8,b,q,1', '2,1,99,4,c,q,', '3,97,97,4,d,q,');
    expect(starts).toEqual([0, 100, 150, 3]);
  });

  it('does not release a request that exceeds its max_run_s', async () => {
    expect((await simulateRows('0,100,10,8,a,q,', '1,1,1,8,a,q,')).starts).toEqual([0, 100]);
  });

  it('drops only the requests without a queue', async () => {
    const { placements } = await simulateRows('0,10,,8,a,,', '1,10,,8,a,,', '2,0,,8,a,q,', '2.0004,1,,8,a,q,');
    expect(placements).toBe('request,start_s,host\n1,0,pool\n3,10,pool\n4,10,pool\n');
  });

  it("orders by each user's finished runs", async () => {
    const history = ['0,10,3600,4,brief,q,', '0,3000,3600,4,lengthy,q,', '3000,100,100,8,other,q,'];
    const { starts } = await simulateRows(...history, '3001,20,3600,8,lengthy,q,', '3002,20,3600,8,brief,q,');
    expect(starts.slice(3)).toEqual([3120, 3100]);
  });

  it("applies the fleet file's queues and quotas, which a trace without queues ignores", async () => {
    const fleet = JSON.stringify({
      providers: [{ name: 'pool', inventories: { VCPU: 8 } }],
      queues: [{ name: 'q', maximum: { consumers: 1 } }],
      quotas: [{ projectId: 'simulation', maximum: { consumers: 2 } }],
    });
    const options = { fleet, fleetName: 'fleet.json' };
    expect((await simulate('lifetime_s,vcpus,queue\n10,1,q\n10,1,q\n', options)).starts).toEqual([0, 10]);
    expect((await simulate('lifetime_s,vcpus,queue\n10,1,r\n10,1,r\n10,1,r\n', options)).starts).toEqual([0, 0, 10]);
    const args = ['--strategy', 'first-fit'];
    expect((await simulate('vcpus\n1\n1\n1\n', { ...options, args })).starts).toEqual([0, 0, 0]);
  });

  it.each([
    ['0,1,0,1,a,q,', /trace.csv:2: max_run_s: /],
    ['0,1,1,1,a,q,1.5', /trace.csv:2: priority: /],
    ['0,1,1,1,a,,', /--placements needs exactly one --strategy/],
  ])('rejects the row %s', async (row, message) => {
    expect(await simulateRows(row)).toMatchObject({ code: 1, stdout: '', stderr: expect.stringMatching(message) });
  });

  it('names the line of an item that enqueue refuses', async () => {
    const fleet = JSON.stringify({ queues: [{ name: 'private', projectId: 'other' }] });
    const { stderr } = await simulate('vcpus,queue\n1,q\n1,private\n', { fleet, fleetName: 'fleet.json' });
    expect(stderr).toMatch(/trace.csv:3: Queue "private" is only for project "other"/);
  });
});

describe('a Standard Workload Format log', () => {
  const LOG = `; MaxProcs: 8
;
  1   0  5  120  2 -1 -1   8  100 -1 1 7 1 -1 -1 -1 -1 -1
  2   5 -1   -1 -1 -1 -1   4  100 -1 5 7 1 -1 -1 -1 -1 -1
  3  10  0   30  8 -1 -1  -1   -1 -1 1 9 1 -1 -1 -1 -1 -1
  4  20  0   30  1 -1 -1   1   60 -1 1 9 1 -1 -1 -1 -1 -1
`;

  it.each(['jobs.swf', 'jobs.txt'])('is read from %s, without its incomplete jobs', async (traceName) => {
    const { placements, stderr } = await simulate(LOG, { traceName });
    expect(placements).toBe('request,start_s,host\n1,0,pool\n3,100,pool\n4,130,pool\n');
    expect(stderr).toMatch(/skipped 1 job without a size or a time/);
  });

  it.each([
    [`${LOG}5 30 0 30\n`, /jobs.swf:7: must have the 18 numbers/],
    [LOG.replace('   8  100', ' 1.5  100'), /jobs.swf:3: .*amount/],
    ['; MaxProcs: 8\n', /has no job/],
  ])('is rejected if it is malformed (%#)', async (log, message) => {
    expect((await simulate(log, { traceName: 'jobs.swf' })).stderr).toMatch(message);
  });
});

describe('on a synthetic log', () => {
  const processorCount = 32;
  const simulateJobs = async (jobs: readonly Job[]) =>
    (await simulate(formatTrace(jobs), { fleet: `name,VCPU\npool,${processorCount}\n` })).starts;
  const jobs = generateJobs({ seed: 1, jobCount: 400, processorCount, load: 0.8, maxRunSeconds: 3600 });

  it('stays within capacity, and has a lower slowdown than EASY', async () => {
    const starts = await simulateJobs(jobs);
    const countUsed = (time: number) =>
      jobs.reduce(
        (count, job, index) =>
          count + (starts[index]! <= time && time < starts[index]! + job.runSeconds ? job.size : 0),
        0,
      );
    expect(jobs.filter((job, index) => !(starts[index]! >= job.arrivalSeconds))).toEqual([]);
    expect(Math.max(...starts.map(countUsed))).toBe(processorCount);
    const easy = summarizeStarts(jobs, simulateEasy(jobs, processorCount));
    expect(summarizeStarts(jobs, starts).meanSlowdown).toBeLessThan(0.75 * easy.meanSlowdown);
  });

  it('decides nothing by the run time of a job that has not ended', async () => {
    const prefix = jobs.slice(0, 200);
    const starts = await simulateJobs(prefix);
    // The queue is congested just before the longest wait ends.
    const waits = prefix.map(({ arrivalSeconds }, index) => starts[index]! - arrivalSeconds);
    const cutoff = starts[waits.indexOf(Math.max(...waits))]! - 1;
    const lengthened = prefix.map((job, index) =>
      starts[index]! + job.runSeconds > cutoff ? { ...job, runSeconds: job.maxRunSeconds } : job,
    );
    const changedStarts = await simulateJobs(lengthened);
    const maskLater = (times: number[]) => times.map((time) => (time <= cutoff ? time : null));
    expect(maskLater(changedStarts)).toEqual(maskLater(starts));
    expect(changedStarts).not.toEqual(starts);
  });
});
