import assert from 'node:assert/strict';
import { join } from 'node:path';
import { SHARED } from '../support/processes.ts';
import { convertToHosts, listTotals, runCommand, sumTotals } from './convert.ts';

const CLASSES = ['VCPU', 'MEMORY_MB', 'PGPU', 'PCI_DEVICE'];
/** Version 3 files of real machines, with their totals of `CLASSES`. */
const EXPECTED_TOTALS = {
  'nvidiaDGX2.xml': [4, 772_699 + 774_133, 16, 0],
  '32em64t-2n8c2t-pci-normalio.xml': [32, 32_739 + 32_768, 4, 3],
  '16intel64-manyVFs.xml': [16, 65_501 + 65_536, 0, 18],
  '64intel64-heteromem.xml': [64, 4 * 1024 + 4 * 2048, 0, 0],
};

export function checkHwloc(): void {
  const hosts = convertToHosts(['hwloc', ...Object.keys(EXPECTED_TOTALS).map((name) => join(SHARED, 'fleets', name))]);
  const totals = hosts.map((host) => CLASSES.map((resourceClass) => sumTotals(host, resourceClass)));
  assert.deepEqual(totals, Object.values(EXPECTED_TOTALS));

  const convertLstopo = (...args: string[]) =>
    convertToHosts(['hwloc', '-', '--name', 'host'], runCommand('lstopo-no-graphics', ['--of', 'xml', ...args]))[0];
  assert.equal(sumTotals(convertLstopo(), 'VCPU'), Number(runCommand('hwloc-calc', ['--number-of', 'pu', 'all'])));
  const synthetic = convertLstopo('--input', 'package:4 [numa(memory=2147483648)] core:24 pu:2');
  assert.deepEqual(listTotals(synthetic, 'VCPU'), [48, 48, 48, 48]);
  assert.deepEqual(listTotals(synthetic, 'MEMORY_MB'), [2048, 2048, 2048, 2048]);
}
