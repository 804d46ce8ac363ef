import type { FleetDescription } from './description.ts';
import { parseFleetYaml } from './fleet-yaml.ts';
import { rejectForeignFormat } from './foreign-formats.ts';
import { parseHostsCsv } from './hosts-csv.ts';
import type { FileOptions } from './options.ts';
import { FileError, readText } from './text.ts';

/** Parses a YAML or JSON fleet file, or a CSV of hosts. The result is not validated until `resolveFleet`. */
export async function readFleetFile(path: string, options: FileOptions = {}): Promise<FleetDescription> {
  if (/\.(xlsx?|ods|numbers)$/i.test(path)) {
    throw new FileError(path, null, null, 'is a workbook. Save the sheet as CSV');
  }
  const file = await readText(path, options.encoding);
  rejectForeignFormat(file);
  const format = options.format ?? (/\.(csv|tsv|txt)$/i.test(path) ? 'csv' : 'yaml');
  return format === 'csv' ? parseHostsCsv(file, options) : parseFleetYaml(file);
}
