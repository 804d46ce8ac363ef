import { LIMITS } from '../../domain/limits.ts';
import { readText, type TextFile } from '../files/text.ts';
import { printFleetFile } from '../files/write-fleet.ts';
import { printWarnings, runWithProgress } from '../terminal.ts';
import { FleetBuilder } from './fleet-builder.ts';
import { convertHwloc } from './hwloc.ts';
import { convertKubernetes } from './kubernetes.ts';
import { convertSlurm } from './slurm.ts';
import { parseSlurmFile, type SlurmLine } from './slurm-syntax.ts';

export type ConvertFormat = 'hwloc' | 'kubernetes' | 'slurm';

export interface ConvertOptions {
  readonly encoding: string;
  readonly name?: string;
  readonly json?: boolean;
}

export async function convertFiles(
  format: ConvertFormat,
  paths: readonly string[],
  options: ConvertOptions,
): Promise<void> {
  if (options.name !== undefined && (format !== 'hwloc' || paths.length > 1)) {
    throw new Error('--name applies only to a single hwloc file');
  }
  const readFile = (path: string): Promise<TextFile> => readText(path, options.encoding, LIMITS.convertFileBytes);
  const slurmLines: SlurmLine[][] = [];
  const hostCount = format === 'hwloc' ? paths.length : null;
  const builder = await runWithProgress('Converting hosts', hostCount, async (advance) => {
    const builder = new FleetBuilder(() => advance(1));
    for (const path of paths) {
      const file = await readFile(path);
      if (format === 'hwloc') convertHwloc(file, builder, options.name);
      else if (format === 'kubernetes') convertKubernetes(file, builder);
      else slurmLines.push(await parseSlurmFile(file, readFile));
    }
    // Slurm's files refer to each other's nodes, in any order.
    if (format === 'slurm') convertSlurm(slurmLines.flat(), builder);
    return builder;
  });
  const fleet = builder.build();
  if (fleet.providers.length === 0) throw new Error(`No hosts are defined in ${paths.join(', ')}`);
  await printFleetFile(fleet, options.json);
  printWarnings(builder.listWarnings());
}
