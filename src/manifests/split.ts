import { countLineEnds, type Source } from './error.js';

/** One document. Joining every `lead` and `text` gives the file back. */
export interface Piece extends Source {
  /** What separates it from the document before. */
  lead: string;
  format: 'yaml' | 'json';
}

// Joining files with `cat` leaves their byte order marks beside the separators.
const SEPARATOR = /(?<=^|[\r\n])\ufeff?(?:---|\.\.\.)(?:[ \t]*(?:#[^\r\n]*)?(?:\r\n?|\n|$)\ufeff?|[ \t]+)/g;

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** The end of the braces that open at `start`, or of the text if they never close. */
function endOfObject(text: string, start: number): number {
  let depth = 0;
  let inString = false;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (inString && char === '\\') at++;
    else if (char === '"') inString = !inString;
    else if (!inString && char === '{') depth++;
    else if (!inString && char === '}' && --depth === 0) return at + 1;
  }
  return text.length;
}

/** JSON objects may follow each other with no separator. From the first that is not JSON, the rest is YAML. */
function* splitJson(lead: string, text: string): Generator<Omit<Piece, 'line'>> {
  const opening = /\s*(?=\{)/y;
  let done = 0;
  while (opening.test(text)) {
    const start = opening.lastIndex;
    const end = endOfObject(text, start);
    if (!isJson(text.slice(start, end))) break;
    yield { lead: (done === 0 ? lead : '') + text.slice(done, start), text: text.slice(start, end), format: 'json' };
    opening.lastIndex = done = end;
  }
  yield { lead: done === 0 ? lead : '', text: text.slice(done), format: 'yaml' };
}

/** Cuts at separator lines before parsing, as kubectl and Helm do, so that each document keeps its own text. */
export function splitDocuments(text: string): Piece[] {
  const pieces: Piece[] = [];
  let line = 1;
  let lead = '';
  let start = 0;
  const addUpTo = (end: number): void => {
    for (const piece of splitJson(lead, text.slice(start, end))) {
      line += countLineEnds(piece.lead);
      pieces.push({ ...piece, line });
      line += countLineEnds(piece.text);
    }
  };
  for (const separator of text.matchAll(SEPARATOR)) {
    addUpTo(separator.index);
    lead = separator[0];
    start = separator.index + lead.length;
  }
  addUpTo(text.length);
  return pieces;
}
