import { EVENT_ID, getScalarValue, type ParserOptions, parseEvents, YAMLException } from 'js-yaml';
import type { FieldPath } from '../../domain/errors.ts';
import { FileError, getLineNumber, type TextFile } from './text.ts';

/** A YAML node with its source offset. An alias resolves to its anchor's node. */
interface SourceNode {
  readonly offset: number;
  readonly isMap: boolean;
  /** Of a scalar. */
  readonly text?: string;
  /** A list's items, or a map's alternating keys and values. */
  readonly children: SourceNode[];
}

/** Converts the parser's error, and returns any other unchanged. */
export function toSyntaxError({ path }: TextFile, error: unknown): unknown {
  return error instanceof YAMLException
    ? new FileError(path, error.mark ? error.mark.line + 1 : null, null, error.reason)
    : error;
}

/**
 * Follows `path`, whose first segment is a document index, as far as it exists, and locates the error at the last key
 * or item reached. It parses `file` again, because only errors need locations.
 */
export function createFieldError(file: TextFile, options: ParserOptions, path: FieldPath, message: string): FileError {
  const [document, ...segments] = path;
  let node = parseSourceNodes(file.text, options).children[Number(document)]?.children[0];
  let offset = node?.offset ?? 0;
  let field = '';
  for (const segment of segments) {
    const isList = node?.isMap === false && node.text === undefined;
    const item = isList ? node?.children[Number(segment)] : undefined;
    const [key, value] = (node && getPairs(node).find(([{ text }]) => text === String(segment))) ?? [item, item];
    offset = Math.max(0, key?.offset ?? offset);
    field += item ? `[${segment}]` : `.${segment}`;
    node = value;
  }
  return new FileError(file.path, getLineNumber(file.text, offset), field.replace(/^\./, ''), message);
}

function parseSourceNodes(text: string, options: ParserOptions): SourceNode {
  const stack: SourceNode[] = [{ offset: 0, isMap: false, children: [] }];
  const anchors = new Map<string, SourceNode>();
  for (const event of parseEvents(text, options)) {
    const { children } = stack.at(-1) as SourceNode;
    const anchor = 'anchorStart' in event ? text.slice(event.anchorStart, event.anchorEnd) : '';
    if (event.type === EVENT_ID.POP) stack.pop();
    else if (event.type === EVENT_ID.ALIAS) children.push(anchors.get(anchor) as SourceNode);
    else {
      const node: SourceNode =
        event.type === EVENT_ID.SCALAR
          ? { offset: event.valueStart, isMap: false, text: getScalarValue(text, event), children: [] }
          : { offset: 'start' in event ? event.start : 0, isMap: event.type === EVENT_ID.MAPPING, children: [] };
      children.push(node);
      anchors.set(anchor, node);
      if (event.type !== EVENT_ID.SCALAR) stack.push(node);
    }
  }
  return stack[0] as SourceNode;
}

/** A map's own pairs, then those of the maps that it merges in with `<<`. */
function getPairs(map: SourceNode): [key: SourceNode, value: SourceNode][] {
  const pairs: [SourceNode, SourceNode][] = [];
  const maps = new Set(map.isMap ? [map] : []);
  for (const { children } of maps) {
    for (let index = 0; index < children.length; index += 2) {
      const [key, value] = children.slice(index, index + 2) as [SourceNode, SourceNode];
      if (key.text !== '<<') pairs.push([key, value]);
      else for (const merged of value.isMap ? [value] : value.children) maps.add(merged);
    }
  }
  return pairs;
}
