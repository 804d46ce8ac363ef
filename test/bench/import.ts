import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import pMap from 'p-map';
import { CLI, createTemporaryDirectory, type Postgres } from '../support/processes.ts';
import { buildFlatFleet } from './fleets.ts';
import { formatFigure, measureSeconds, startTable } from './measure.ts';
import { startPeer } from './peer.ts';

/** The default of `berth import placement --concurrency`. */
const CONCURRENCY = 8;
/** The minimal client sends this fraction of the requests before the import, and as many after it. */
const SAMPLE_FRACTION = 0.05;

/** Times `berth import placement` against a minimal client that sends Placement the same requests. */
export async function benchImport(postgres: Postgres, hostCount = 10_000): Promise<void> {
  const fleet = buildFlatFleet(hostCount, hostCount);
  const peer = await startPeer(postgres, fleet);
  const listings = ['/resource_providers', '/resource_classes', '/traits'];
  const parts = ['inventories', 'traits', 'aggregates', 'usages', 'allocations', 'aggregates', 'usages'];
  const paths = fleet.trees.flatMap(({ id }, index) => [
    ...parts.map((part) => `/resource_providers/${id}/${part}`),
    `/allocations/${fleet.consumers[index]!.id}`,
  ]);
  const timeRequests = (requestPaths: string[], concurrency = CONCURRENCY) =>
    measureSeconds(() =>
      pMap(requestPaths, async (path) => assert.equal((await peer.client.send('GET', path)).status, 200), {
        concurrency,
      }),
    );
  /** The time for all requests, from those of the first or last hosts. The import reads the listings twice. */
  const estimateSeconds = async (sample: string[]) =>
    2 * (await timeRequests(listings, 1)) + ((await timeRequests(sample)) * paths.length) / sample.length;
  const sampleSize = Math.ceil(paths.length * SAMPLE_FRACTION);
  await timeRequests(paths.slice(0, 200));
  const secondsBefore = await estimateSeconds(paths.slice(0, sampleSize));
  const importSeconds = await measureSeconds(async () => {
    const args = [
      CLI,
      'import',
      'placement',
      peer.client.url,
      '--token',
      'admin',
      '--data-dir',
      createTemporaryDirectory(),
    ];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    assert.match(stdout, new RegExp(`${hostCount} providers .* ${hostCount} consumers`));
  });
  const baselineSeconds = (secondsBefore + (await estimateSeconds(paths.slice(-sampleSize)))) / 2;
  await peer.stop();
  const printRow = startTable('Import', [
    'Hosts',
    'Requests',
    'Placement alone, from a tenth',
    'Import',
    'Ratio',
    'Goal',
  ]);
  const ratio = formatFigure(importSeconds / baselineSeconds, '×');
  printRow(
    formatFigure(hostCount),
    formatFigure(paths.length + 2 * listings.length),
    formatFigure(baselineSeconds, ' s'),
    formatFigure(importSeconds, ' s'),
    ratio,
    '1.2× at most',
  );
}
