import { parseXml, XmlElement, XmlError } from '@rgrove/parse-xml';
import { FileError, getLineNumber, type TextFile } from '../files/text.ts';

/** An XML topology of hwloc, version 2 or 3. */
export class HwlocDocument {
  readonly root: XmlElement;
  readonly #file: TextFile;

  constructor(file: TextFile) {
    this.#file = file;
    try {
      this.root = parseXml(file.text, { includeOffsets: true }).root as XmlElement;
    } catch (error) {
      const [reason] = (error as Error).message.split(/ \(line |\n/);
      const message = `is not the XML that "lstopo --of xml" writes: ${reason}`;
      throw new FileError(file.path, error instanceof XmlError ? error.line : null, null, message);
    }
    if (this.root.name !== 'topology') throw this.createError(this.root, "expected hwloc's <topology> element");
    const { version = '1' } = this.root.attributes;
    if (!/^[23]\./.test(version)) {
      throw this.createError(this.root, `XML version ${version} is not 2 or 3. "lstopo -i FILE --of xml" converts it`);
    }
  }

  /** In document order. */
  listObjects(parent = this.root): XmlElement[] {
    return listChildren(parent, 'object').flatMap((child) => [child, ...this.listObjects(child)]);
  }

  getInteger(element: XmlElement, attribute: string): number {
    const text = element.attributes[attribute] ?? '';
    if (/^\d{1,15}$/.test(text)) return Number(text);
    throw this.createError(element, `${attribute}="${text}" is not an integer`);
  }

  /** A cpuset is a list of 32-bit words, most significant first, in which an empty word is 0: "0x00000003,,0x0". */
  getCpuset(element: XmlElement): bigint {
    const text = element.attributes.cpuset ?? '';
    const words = text.split(',');
    if (text === '' || !words.every((word) => /^(0x[\da-f]{1,8})?$/i.test(word))) {
      throw this.createError(element, `cpuset="${text}" is not a bitmap`);
    }
    return BigInt(`0x${words.map((word) => word.slice(2).padStart(8, '0')).join('')}`);
  }

  createError({ start, attributes }: XmlElement, message: string): FileError {
    return new FileError(this.#file.path, getLineNumber(this.#file.text, start), attributes.type ?? null, message);
  }
}

export function listChildren(parent: XmlElement, name: string): XmlElement[] {
  return parent.children.filter((child) => child instanceof XmlElement).filter((child) => child.name === name);
}

export function getInfo(element: XmlElement, name: string): string | undefined {
  return listChildren(element, 'info').find(({ attributes }) => attributes.name === name)?.attributes.value;
}
