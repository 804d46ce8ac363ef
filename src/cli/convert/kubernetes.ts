import { FAILSAFE_SCHEMA, loadAll, nullCoreTag } from 'js-yaml';
import { z } from 'zod';
import type { FieldPath } from '../../domain/errors.ts';
import { type FieldErrorFactory, FileError, getLineNumber, type TextFile } from '../files/text.ts';
import { createFieldError, toSyntaxError } from '../files/yaml-location.ts';
import {
  buildGpu,
  buildInventories,
  checkGpuCount,
  type FileProvider,
  type FleetBuilder,
  toCustomName,
} from './fleet-builder.ts';
import { parseQuantity } from './quantity.ts';

const scalar = z.union([z.string(), z.number(), z.boolean()], 'must be text').transform(String);
const listSchema = z.object({ items: z.array(z.unknown()) });
const nodeSchema = z.object(
  {
    // The items of the API's own NodeList have no kind.
    kind: z.literal('Node', 'must be Node, as in the output of "kubectl get nodes"').optional(),
    metadata: z.object({ name: z.string(), labels: z.record(z.string(), scalar.nullable()).nullish() }),
    spec: z
      .object({
        unschedulable: scalar.pipe(z.stringbool()).nullish(),
        taints: z.array(z.object({ key: z.string(), effect: z.string() })).nullish(),
      })
      .nullish(),
    status: z.object({ allocatable: z.record(z.string(), scalar).nullish() }).nullish(),
  },
  'must be the output of "kubectl get nodes -o json" or "-o yaml"',
);
type KubernetesNode = z.output<typeof nodeSchema>;

const STANDARD_RESOURCES: ReadonlyMap<string, { resourceClass: string; unit: number }> = new Map([
  ['cpu', { resourceClass: 'VCPU', unit: 1 }],
  ['memory', { resourceClass: 'MEMORY_MB', unit: 2 ** 20 }],
  ['ephemeral-storage', { resourceClass: 'DISK_GB', unit: 2 ** 30 }],
]);
const GPU_RESOURCE = /\/gpu$|^gpu\.intel\.com\/(i915|xe)$/;
const ZONE_LABELS = ['topology.kubernetes.io/zone', 'failure-domain.beta.kubernetes.io/zone'];

/** Adds the nodes of a list, or of one or more documents of kind Node. */
export function convertKubernetes(file: TextFile, builder: FleetBuilder): void {
  const convertItem = (item: unknown, path: FieldPath): void => {
    const createError: FieldErrorFactory = (rest, message) => createFieldError(file, {}, [...path, ...rest], message);
    const { data, error } = nodeSchema.safeParse(item);
    if (error) throw createError(error.issues[0]?.path.map(String) ?? [], error.issues[0]?.message ?? 'is invalid');
    convertNode(data, builder, createError);
  };
  for (const [documentIndex, document] of parseDocuments(file).entries()) {
    const items = listSchema.safeParse(document).data?.items;
    if (items) for (const [index, item] of items.entries()) convertItem(item, [documentIndex, 'items', index]);
    else if (document !== null) convertItem(document, [documentIndex]);
  }
}

function parseDocuments(file: TextFile): unknown[] {
  const { path, text } = file;
  try {
    // The failsafe schema keeps scalars as text, so that the label 1.10 and the quantity 1e3 are unchanged.
    return /^\s*\{/.test(text) ? [JSON.parse(text)] : loadAll(text, { schema: FAILSAFE_SCHEMA.withTags(nullCoreTag) });
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw toSyntaxError(file, error);
    throw new FileError(path, locateJsonError(text, error), null, `is not JSON: ${error.message}`);
  }
}

/** V8 gives no position for an unexpected token, but quotes the 10 characters on either side of it. */
function locateJsonError(text: string, { message }: Error): number {
  const position = /at position (\d+)/.exec(message)?.[1];
  const [, ellipsis, excerpt] = /^Unexpected token '.+?', (\.{3})?"(.*)"/s.exec(message) ?? [];
  const excerptOffset = excerpt ? text.indexOf(excerpt) + (ellipsis ? 10 : 0) : text.trimEnd().length;
  return getLineNumber(text, position ? Number(position) : excerptOffset);
}

function convertNode(
  { metadata, spec, status }: KubernetesNode,
  builder: FleetBuilder,
  createError: FieldErrorFactory,
): void {
  const { name } = metadata;
  const labels = Object.fromEntries(Object.entries(metadata.labels ?? {}).map(([key, value]) => [key, value ?? '']));
  const totals: Record<string, number> = {};
  const children: FileProvider[] = [];
  if (!status?.allocatable) builder.addWarning(name, 'has no status.allocatable, and so no inventory');
  for (const [resource, text] of Object.entries(status?.allocatable ?? {})) {
    const createQuantityError = (message: string): FileError =>
      createError(['status', 'allocatable', resource], message);
    const standard = STANDARD_RESOURCES.get(resource);
    const quantity = parseQuantity(text, standard?.unit);
    if (!quantity || !Number.isSafeInteger(quantity.value))
      throw createQuantityError(`"${text}" is not a valid quantity`);
    const { value, isExact } = quantity;
    if (!isExact && (standard?.unit ?? 1) === 1)
      builder.addWarning(name, `${resource} ${text} is rounded down to ${value}`);

    if (standard) totals[standard.resourceClass] = value;
    else if (!resource.includes('/')) {
      if (value > 0) builder.addWarning(name, `the resource ${resource} is not converted`);
    } else if (!GPU_RESOURCE.test(resource)) totals[toCustomName(resource)] = value;
    else if (Number(labels[`${resource}.replicas`]) > 1) {
      builder.addWarning(name, `${resource} counts time-sliced shares, so it is converted to VGPU`);
      totals.VGPU = value;
    } else {
      checkGpuCount(value, createQuantityError);
      const model = labels[`${resource}.product`] ?? labels[`${resource}.product-name`];
      for (let index = 0; index < value; index++) children.push(buildGpu(name, children.length, model));
    }
  }
  for (const { key, effect } of spec?.taints ?? []) {
    if (key !== 'node.kubernetes.io/unschedulable')
      builder.addWarning(name, `the taint ${key}:${effect} is not converted`);
  }
  const cordonReason = spec?.unschedulable ? 'Unschedulable in Kubernetes' : undefined;
  const host = { name, inventories: buildInventories(totals), capabilities: labels, cordonReason, children };
  builder.addHost(host, (message) => createError(['metadata', 'name'], message));
  const zone = ZONE_LABELS.map((key) => labels[key]).find(Boolean);
  if (zone) builder.addToAggregate(host, { name: zone, zone });
}
