import type { ProviderTreeInput } from '../../commands/sync-provider-trees.ts';
import type { FieldPath } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import type * as File from './description.ts';
import { type RangeBindings, RangeExpander } from './host-ranges.ts';
import { FileError, type TextFile } from './text.ts';
import { parsePolicy, parseQueue, parseQuota, parseServerGroup } from './yaml-records.ts';
import { asList, asNumber, asNumbers, asText, asTextList, parseCapability } from './yaml-scalars.ts';
import { YamlValue } from './yaml-value.ts';

// Converts a file to the commands' input types. The commands validate the values.

const SECTIONS = ['aggregates', 'providers', 'policies', 'queues', 'quotas', 'serverGroups'] as const;

export function parseFleetYaml(file: TextFile): File.FleetDescription {
  const documents = YamlValue.parseDocuments(file).map((document) => {
    if (typeof document.value !== 'string') return document.asFields(...SECTIONS);
    throw document.createError([], `must be a map of ${SECTIONS.join(', ')}. For a CSV of hosts, give --format csv`);
  });
  if (documents.length === 0) throw new FileError(file.path, null, null, 'is empty');
  const parseSection = <Input>(name: (typeof SECTIONS)[number], parse: (value: YamlValue) => Input | Input[]) => {
    const lists = documents.map((document) => document[name].readOptional(asList)).filter((list) => !!list);
    const values = lists.length > 0 ? lists.flat() : undefined;
    return values?.flatMap((value) => ([parse(value)].flat() as Input[]).map((input) => createEntry(value, input)));
  };
  const expander = new RangeExpander();
  return {
    aggregates: parseSection('aggregates', parseAggregate),
    providers: parseSection('providers', (root) => parseTrees(root, { expander, names: new Set(), depth: 1 })),
    policies: parseSection('policies', parsePolicy),
    queues: parseSection('queues', parseQueue),
    quotas: parseSection('quotas', parseQuota),
    serverGroups: parseSection('serverGroups', parseServerGroup),
  };
}

/** For each list of the API that a file writes as a map: the field that holds the key. */
const KEY_FIELDS: Readonly<Record<string, string>> = {
  inventories: 'resourceClass',
  resources: 'resourceClass',
  capabilities: 'key',
  metadata: 'key',
};

/** The index of each provider in the file's list, which differs from its index after range expansion. */
const sourceIndexes = new WeakMap<object, number>();

function createEntry<Input>({ createError }: YamlValue, input: Input): File.FileEntry<Input> {
  return { input, createError: (field, message) => createError(toFilePath(input, field), message) };
}

/** Converts the API's `inventories.0.total` to the file's `inventories.VCPU.total`. */
function toFilePath(input: unknown, field: FieldPath): FieldPath {
  const path: (string | number)[] = [];
  let value = input as Record<string | number, unknown> | undefined;
  for (const [index, segment] of field.entries()) {
    value = value?.[segment] as typeof value;
    const keyField = KEY_FIELDS[field[index - 1] ?? ''];
    if (keyField) path.push(String(value?.[keyField]));
    else if (field[index - 1] === 'children') path.push((value && sourceIndexes.get(value)) ?? segment);
    else if (segment === 'aggregateId') path.push('aggregate');
    else if (!['resourceClass', 'key', 'value', 'amount'].includes(String(segment))) path.push(segment);
  }
  return path;
}

function parseAggregate(value: YamlValue): File.AggregateInput {
  const { id, name, zone, metadata } = value.asFields('id', 'name', 'zone', 'metadata');
  return {
    id: id.readOptional(asText),
    name: name.readOptional(asText),
    zone: zone.readOptional(asText),
    metadata: metadata.readOptional((map) => map.asEntries().map(([key, entry]) => ({ key, value: entry.asText() }))),
  };
}

interface TreeContext {
  readonly expander: RangeExpander;
  readonly names: Set<string>;
  readonly depth: number;
  readonly bindings?: RangeBindings | undefined;
}

const PROVIDER_FIELDS = ['inventories', 'traits', 'aggregates', 'capabilities', 'cordonReason', 'children'] as const;

/** Returns one tree for each name in the range. Depth and names are checked here, because aliases can form a cycle. */
function parseTrees(value: YamlValue, context: TreeContext): ProviderTreeInput[] {
  const { expander, names, depth } = context;
  const fields = value.asFields('id', 'name', ...PROVIDER_FIELDS);
  const createError = (message: string): FileError => fields.name.createError([], message);
  if (depth > LIMITS.treeDepth) throw createError(`A tree may be at most ${LIMITS.treeDepth} levels deep`);
  const contents = {
    id: fields.id.readOptional(asText),
    inventories: fields.inventories.readOptional((map) => map.asEntries().map(parseInventory)),
    traits: fields.traits.readOptional(asTextList),
    aggregates: fields.aggregates.readOptional(asTextList),
    capabilities: fields.capabilities.readOptional((map) =>
      map.asEntries().map(([key, entry]) => ({ key, value: parseCapability(entry) })),
    ),
    cordonReason: fields.cordonReason.readOptional(asText),
  };
  const pattern = fields.name.asText();
  const expansions = contents.id
    ? [{ name: pattern, bindings: context.bindings }]
    : expander.expand(pattern, createError, context.bindings);
  return expansions.map(({ name, bindings }) => {
    if (names.has(name)) throw createError(`"${name}" is given more than once`);
    names.add(name);
    const children = fields.children.readOptional(asList)?.flatMap((child, index) => {
      const trees = parseTrees(child, { expander, names, depth: depth + 1, bindings });
      for (const tree of trees) sourceIndexes.set(tree, index);
      return trees;
    });
    return { name, ...contents, children };
  });
}

function parseInventory([resourceClass, value]: [string, YamlValue]): { resourceClass: string; total: number } {
  if (!value.isMap) return { resourceClass, total: asNumber(value) };
  const { total, ...fields } = value.asFields('total', 'reserved', 'minUnit', 'maxUnit', 'stepSize', 'allocationRatio');
  return { resourceClass, total: asNumber(total), ...asNumbers(fields) };
}
