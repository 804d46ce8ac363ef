import { type Command, InvalidArgumentError, Option } from 'commander';
import { appendValue } from '../options.ts';
import type { DecimalMark } from './numbers.ts';

export interface CsvOptions {
  readonly decimalMark?: DecimalMark | undefined;
  readonly mapColumn?: readonly (readonly [title: string, column: string])[] | undefined;
  readonly ignoreColumn?: readonly string[] | undefined;
}

export interface FileOptions extends CsvOptions {
  readonly format?: 'yaml' | 'json' | 'csv' | undefined;
  readonly encoding?: string | undefined;
}

export function createEncodingOption(): Option {
  return new Option('--encoding <name>', 'encoding of a file without a byte-order mark').default('utf-8');
}

export function addFileOptions<Subcommand extends Command>(command: Subcommand): Subcommand {
  const formats = ['yaml', 'json', 'csv'];
  return command
    .addOption(new Option('--format <format>', 'file format (default: by extension)').choices(formats))
    .addOption(createEncodingOption())
    .addOption(new Option('--decimal-mark <mark>', 'disambiguates numbers such as 1,024 in a CSV').choices(['.', ',']))
    .option('--map-column <title=column>', 'read a CSV column as another, as in Cores=VCPU; repeatable', appendMapping)
    .option('--ignore-column <title>', 'skip a CSV column; repeatable', appendValue);
}

function appendMapping(text: string, previous: [string, string][] = []): [string, string][] {
  const [, title, column] = /^(.+)=([^=]+)$/.exec(text) ?? [];
  if (title && column) return [...previous, [title.trim(), column.trim()]];
  throw new InvalidArgumentError('Expected TITLE=COLUMN, as in Cores=VCPU.');
}
