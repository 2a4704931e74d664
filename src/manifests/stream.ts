/** From a file's bytes to the text of each document, and back. */

import { countLineEnds, errorAt, type SourceText } from './error.js';

/** One document. Joining every `lead` and `text` gives the file back. */
export interface Piece extends SourceText {
  /** What stands before it: a byte order mark, a separator, or both. */
  lead: string;
  format: 'yaml' | 'json';
}

export interface Stream {
  encoding: string;
  documents: Piece[];
}

const MARKS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };
// Joining files with `cat` leaves their byte order marks beside the separators.
const LEAD = /((?<=^|[\r\n])\ufeff?(?:---|\.\.\.)(?:[ \t]*(?:#[^\r\n]*)?(?:\r\n?|\n|$)\ufeff?|[ \t]+)|^\ufeff)/;
const STRING_OR_BRACE = /"[^"\\]*(?:\\.[^"\\]*)*"?|[{}]/g;

function encode(text: string, encoding: string): Buffer {
  const bytes = Buffer.from(text, encoding === 'utf-8' ? 'utf8' : 'utf16le');
  return encoding === 'utf-16be' ? bytes.swap16() : bytes;
}

/** Refuses what is not text, and what `encode` could not give back byte for byte. */
function decode(bytes: Buffer, encoding: string): string {
  const text = new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes);
  // eslint-disable-next-line no-control-regex
  const control = /[\x00-\x08\x0b\x0c\x0e-\x1f]/.exec(text);
  if (control) {
    const code = control[0].charCodeAt(0).toString(16).padStart(4, '0').toUpperCase();
    const message = `found the control character U+${code}, so this is not YAML or JSON text. Remove it, or save the file as UTF-8.`;
    throw errorAt({ text, line: 1 }, control.index, message);
  }
  if (encode(text, encoding).equals(bytes)) return text;
  const message = `this line is not valid ${encoding.toUpperCase()}. Save the file as UTF-8.`;
  throw errorAt({ text, line: 1 }, text.indexOf('\ufffd'), message);
}

/** The JSON object that `text` starts with, if it does. */
function leadingJson(text: string): string | undefined {
  if (!text.startsWith('{')) return undefined;
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(STRING_OR_BRACE)) {
    if (token === '{') depth++;
    if (token !== '}' || --depth > 0) continue;
    try {
      JSON.parse(text.slice(0, index + 1));
      return text.slice(0, index + 1);
    } catch {
      break;
    }
  }
  return undefined;
}

/** Cuts at separator lines before parsing, as kubectl and Helm do. JSON objects need no separator between them. */
export function readStream(bytes: Buffer): Stream {
  const encoding = MARKS[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  const parts = ['', ...decode(bytes, encoding).split(LEAD)];
  const documents: Piece[] = [];
  let line = 1;
  const add = (lead: string, text: string, format: Piece['format']): void => {
    documents.push({ lead, text, format, line: line + countLineEnds(lead) });
    line += countLineEnds(lead) + countLineEnds(text);
  };
  for (let at = 0; at < parts.length; at += 2) {
    let [lead = '', rest = ''] = parts.slice(at, at + 2);
    for (let json; (json = leadingJson(rest.trimStart())); lead = '') {
      const start = rest.indexOf('{');
      add(lead + rest.slice(0, start), json, 'json');
      rest = rest.slice(start + json.length);
    }
    add(lead, rest, 'yaml');
  }
  return { encoding, documents };
}

/** One file comes out as it went in. Several become one UTF-8 stream that kubectl can read. */
export function writeManifests(files: readonly Stream[]): Buffer {
  const [only, second] = files;
  if (only && !second) return encode(only.documents.map(({ lead, text }) => lead + text).join(''), only.encoding);
  const documents = files.flatMap((file) => file.documents).filter(({ text }) => text.trim() !== '');
  const allJson = documents.every(({ format }) => format === 'json');
  const texts = documents.map(({ lead, text }) => {
    const separator = allJson ? '' : (/---[ \t]+#.*\r?\n/.exec(lead)?.[0] ?? '---\n');
    return separator + text + (/[\r\n]$/.test(text) ? '' : '\n');
  });
  return Buffer.from(texts.join(''));
}
