import { Argument, Command } from 'commander';
import { createEncodingOption } from '../files/options.ts';
import type { ConvertFormat, ConvertOptions } from './run.ts';

const FORMATS: readonly ConvertFormat[] = ['hwloc', 'kubernetes', 'slurm'];

const HELP_TEXT = `
Standard error names what a fleet file cannot represent.

Examples:
  lstopo --of xml | berth convert hwloc - | berth apply -
  kubectl get nodes -o json | berth convert kubernetes - | berth apply -
  berth convert slurm slurm.conf topology.conf > fleet.yaml`;

export function createConvertCommand(): Command {
  return new Command('convert')
    .description('Convert the inventory of another tool to a fleet file for "apply"')
    .addArgument(new Argument('<format>', 'the format of the files').choices(FORMATS))
    .argument('<files...>', '- reads standard input')
    .option('--name <name>', 'the name of the host, for one hwloc file')
    .addOption(createEncodingOption())
    .option('--json', 'print JSON instead of YAML')
    .addHelpText('after', HELP_TEXT)
    .action(async (format: ConvertFormat, paths: string[], options: ConvertOptions) => {
      const { convertFiles } = await import('./run.ts');
      await convertFiles(format, paths, options);
    });
}
