import { expect, it } from 'vitest';
import { readTrace } from '../../src/cli/simulate/trace.ts';
import { Fleet } from '../../src/fleet/fleet.ts';
import { runCli } from '../cli/run.ts';
import { useTemporaryFiles } from '../cli/temporary-files.ts';

const writeFile = useTemporaryFiles();
const fleetPath = writeFile('hosts.csv', 'name,VCPU\nh1,8\nh2,8\n');
const tracePath = writeFile('trace.csv', 'arrival_s,vcpus,lifetime_s\n0,4,100\n0,4,100\n10,8,\n100,8,5\n');
const runSimulation = async (...args: string[]) => (await runCli(['simulate', fleetPath, tracePath, ...args])).stdout;
const parseTrace = (text: string) => readTrace(writeFile('read.csv', text), new Fleet(), {});

it('replays arrivals and departures under each strategy', async () => {
  expect(JSON.parse(await runSimulation('--strategy', 'stack,spread', '--json'))).toMatchObject([
    { strategy: 'stack', placed: 4, unplaced: 0, hostsUsed: 2, utilisation: { VCPU: 1 } },
    { strategy: 'spread', placed: 3, unplaced: 1, hostsUsed: 2, utilisation: { VCPU: 24 / 40 } },
  ]);
});

it('prints a table with a row for every strategy', async () => {
  const text = await runSimulation();
  expect(text).toMatch(/^Strategy +Placed +Unplaced +Hosts used +VCPU % +Seconds\n/);
  expect(text).toMatch(/^optimize +4 +0 +2 +100 /m);
});

it('reads a trace as a spreadsheet saves it', async () => {
  const clean = await parseTrace('\n\narrival_s,vcpus,life_min_s,life_max_s\n5,2,10,30\n1.5,1,10,\n');
  expect(clean.map((arrival) => [arrival.atSeconds, arrival.lifetimeSeconds])).toEqual([
    [1.5, Infinity],
    [5, 20],
  ]);
  expect(
    await parseTrace('My trace;;;\r\n;;;\r\nArrival (s);VCPUs;Life min s;Life max s\r\n5;2;10;30\r\n1,5;1;10;\r\n'),
  ).toEqual(clean);
});

it.each([
  ['arrival_s,vcpus,memroy\n0,1,2', /:1: memroy: is not a known column/],
  ['arrival_s,vcpus\n0,1\n0,1.5', /:3: vcpus: must be a whole number/],
  ['arrival_s,vcpus\n,1', /:2: arrival_s: is empty/],
  ['arrival_s,vcpus,lifetime_s\n0,1,-4', /:2: lifetime_s: must not be negative/],
  ['arrival_s,request\n0,resources=CUSTOM_GOLD:1', /:2: request: .*CUSTOM_GOLD/],
  ['name,vcpus\na,1\nb,2\nTotal (2 jobs),3', /:4: name: "Total \(2 jobs\)" looks like a sum/],
  ['project,arrival_s,vcpus\na,0,1\nb,5,2\nSumme,5,3', /:4: "Summe" looks like a sum/],
  ['arrival_s,vcpus,lifetime_s\n0,1', /:2: the row "0" has 2 of/],
  ['arrival_s,vcpus,# GPUs\n0,1,2', /:1: # GPUs: is not a known column/],
  ['arrival_s,vcpus\n', /has no rows/],
])('rejects %j', async (text, message) => {
  await expect(parseTrace(text)).rejects.toThrow(message);
});
