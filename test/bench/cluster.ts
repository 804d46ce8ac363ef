import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Papa from 'papaparse';
import { createTemporaryDirectory, SHARED } from '../support/processes.ts';
import { BenchServer, buildConsumer } from './berth.ts';
import { type Amounts, buildProvider, generateArray, type Tree, toResourceAmounts } from './fleets.ts';
import { formatFigure, measureSeconds, startTable, Timings } from './measure.ts';

function readCsvRows(file: string): any[] {
  const text = readFileSync(join(SHARED, 'packing', file), 'utf8');
  return Papa.parse(text, { header: true, dynamicTyping: true, skipEmptyLines: true }).data;
}

/** Alibaba's production GPU cluster, with a child for each GPU. */
export function readClusterTrees(): Tree[] {
  return readCsvRows('alibaba-nodes.csv').map(({ sn, cpu_milli, memory_mib, gpu }) => {
    const children = generateArray(gpu, (n) => buildProvider(`${sn}-gpu${n}`, { CUSTOM_GPU_MILLI: 1000 }));
    return buildProvider(sn, { CUSTOM_CPU_MILLI: cpu_milli, MEMORY_MB: memory_mib }, { children });
  });
}

export type Pod = ReturnType<typeof readClusterPods>[number];

export function readClusterPods() {
  return readCsvRows('alibaba-pods-default.csv').map(({ name, cpu_milli, memory_mib, num_gpu, gpu_milli }) => {
    const compute = toResourceAmounts({ CUSTOM_CPU_MILLI: cpu_milli, MEMORY_MB: memory_mib }).filter(
      ({ amount }) => amount > 0,
    );
    const gpus = { name: 'gpu', count: num_gpu, resources: toResourceAmounts({ CUSTOM_GPU_MILLI: gpu_milli }) };
    const groups = [{ name: '', count: 1, resources: compute }, ...(num_gpu > 0 ? [gpus] : [])];
    return { name: name as string, gpuMilli: num_gpu * gpu_milli, request: { groups, groupPolicy: 'ISOLATE' } };
  });
}

const FIRST_CANDIDATE =
  'query($request: PlacementRequestInput!) { allocationCandidates(request: $request, first: 1) { candidates { token } } }';

/** Places the cluster's pods sequentially, with a search and a claim each, on the embedded store, and then kills the server. */
export async function benchCluster(): Promise<void> {
  const berth = await BenchServer.start(['--data-dir', createTemporaryDirectory()]);
  const loadSeconds = await measureSeconds(() => berth.load({ trees: readClusterTrees(), consumers: [] }));
  const [searches, claims] = [new Timings(), new Timings()];
  const expected: Amounts = {};
  const offerSeconds = await measureSeconds(async () => {
    for (const { name, request } of readClusterPods()) {
      const found = await searches.measure(() => berth.client.queryData(FIRST_CANDIDATE, { request }));
      const candidate = found.allocationCandidates.candidates[0]?.token;
      if (!candidate) continue;
      await claims.measure(() =>
        berth.client.mutateOrThrow('claim', { claims: [{ consumer: buildConsumer(name), candidate }] }),
      );
      for (const { count, resources } of request.groups) {
        for (const { resourceClass, amount } of resources)
          expected[resourceClass] = (expected[resourceClass] ?? 0) + count * amount;
      }
    }
  });

  const fetchUsage = async () => {
    const { fleetUsage } = await berth.client.queryData('{ fleetUsage { resourceClass used } }');
    return Object.fromEntries(fleetUsage.map((usage: any) => [usage.resourceClass, usage.used]));
  };
  assert.deepEqual(await fetchUsage(), expected);
  await berth.stop('SIGKILL');
  const restartSeconds = await measureSeconds(() => berth.resume());
  assert.deepEqual(await fetchUsage(), expected);
  await berth.stop();

  const printRow = startTable('A real GPU cluster, on the embedded store', ['Step', 'Measured']);
  printRow('Load 1,213 nodes and 6,212 GPUs', formatFigure(loadSeconds, ' s'));
  printRow(`Offer ${searches.count} pods sequentially, of which ${claims.count} fit`, formatFigure(offerSeconds, ' s'));
  printRow('A search, median and p99', `${formatFigure(searches.median, ' ms')}, ${formatFigure(searches.p99, ' ms')}`);
  printRow('A claim, median and p99', `${formatFigure(claims.median, ' ms')}, ${formatFigure(claims.p99, ' ms')}`);
  printRow('Restart after kill -9, with the same usage', formatFigure(restartSeconds, ' s'));
}
