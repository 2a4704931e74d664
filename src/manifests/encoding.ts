import { errorAt } from './error.js';

export interface Encoding {
  name: 'utf-8' | 'utf-16le' | 'utf-16be';
  bom: boolean;
}

export const PLAIN_UTF8: Encoding = { name: 'utf-8', bom: false };

const BOM = '\ufeff';

/** A manifest starts with an ASCII character, so a zero byte gives UTF-16 away even without a mark. */
function encodingName([first, second]: Uint8Array): Encoding['name'] {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== undefined)) return 'utf-16be';
  return 'utf-8';
}

function decodeLoosely(bytes: Uint8Array, name: Encoding['name']): string {
  return new TextDecoder(name, { ignoreBOM: true }).decode(bytes);
}

/** Refuses whatever `encode` could not give back byte for byte. */
export function decode(bytes: Uint8Array): { text: string; encoding: Encoding } {
  const name = encodingName(bytes);
  const marked = decodeLoosely(bytes, name);
  const encoding = { name, bom: marked.startsWith(BOM) };
  const text = encoding.bom ? marked.slice(1) : marked;

  // eslint-disable-next-line no-control-regex
  const control = /[\x00-\x08\x0b\x0c\x0e-\x1f]/.exec(text);
  if (control) {
    const code = control[0].charCodeAt(0).toString(16).padStart(4, '0').toUpperCase();
    const message = `found the control character U+${code}, so this is not YAML or JSON text. Remove it, or save the file as UTF-8.`;
    throw errorAt({ text, line: 1 }, control.index, message);
  }
  const again = encode(text, encoding);
  if (!again.equals(bytes)) {
    const differsAt = again.findIndex((byte, index) => byte !== bytes[index]);
    const before = decodeLoosely(bytes.subarray(0, differsAt), name);
    const message = `this line is not valid ${name.toUpperCase()}. Save the file as UTF-8.`;
    throw errorAt({ text: before, line: 1 }, before.length, message);
  }
  return { text, encoding };
}

export function encode(text: string, { name, bom }: Encoding): Buffer {
  const bytes = Buffer.from(bom ? BOM + text : text, name === 'utf-8' ? 'utf8' : 'utf16le');
  return name === 'utf-16be' ? bytes.swap16() : bytes;
}
