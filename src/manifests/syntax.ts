/** Parses one document as leniently as kubectl does, and words what is wrong with its syntax. */

import { CST, Lexer, parseDocument, type Document, type YAMLError } from 'yaml';
import { KUBECTL_TAGS } from './dialect.js';
import { errorAt, type ManifestError, type SourceText } from './error.js';

/** The tree's ranges refer to this `text`, in which every line ends in a line feed. */
export interface Syntax extends SourceText {
  tree: Document.Parsed;
}

const OPTIONS = {
  schema: 'failsafe',
  customTags: KUBECTL_TAGS,
  resolveKnownTags: false,
  uniqueKeys: false,
  prettyErrors: false,
};
const QUOTED = /^(?:"[^"\\]*(?:\\[^][^"\\]*)*"|'[^']*(?:''[^']*)*'(?!'))/;

export const MAX_DEPTH = 200;
export const TOO_DEEP = `this is nested more than ${MAX_DEPTH} levels deep. Check that the file is a Kubernetes manifest.`;
export const UNRENDERED =
  'this is a template that has not been rendered. Render it first, as in "helm template CHART | jobgate hash -".';

/** What comes along when a manifest is copied from a web page or an editor's JSON. */
const PASTED: [RegExp, string][] = [
  [/^```/, 'this is a Markdown code fence. Remove it.'],
  [/^\s*\/[/*]/, 'neither JSON nor YAML has this kind of comment. Remove it.'],
  [/(^ *|:|-)\u00a0/, 'this line has a no-break space where YAML needs a space. Type its spaces again.'],
];

/** Each repair costs a parse of the whole document. */
const MAX_REPAIRS = 50;

function* tokensOf(text: string): Generator<{ token: string; offset: number }> {
  let offset = 0;
  for (const token of new Lexer().lex(text)) {
    if (token === CST.DOCUMENT || token === CST.SCALAR) continue;
    yield { token, offset };
    if (token !== CST.FLOW_END) offset += token.length;
  }
}

/** The parser takes about 500 bytes of memory for each. A manifest has one for every three or four characters. */
const MAX_TOKENS = 1_000_000;
const TOO_LARGE =
  `this document is too large: it has more than ${MAX_TOKENS} YAML tokens, or about 3 MiB of manifests. ` +
  'Pass the items of a List as separate documents, with "---" between them.';

function isTooLarge(text: string): boolean {
  if (text.length <= MAX_TOKENS) return false;
  const tokens = tokensOf(text);
  for (let count = 0; count <= MAX_TOKENS; count++) if (tokens.next().done) return false;
  return true;
}

function lineAround(text: string, offset: number): string {
  return text.slice(text.slice(0, offset).lastIndexOf('\n') + 1, text.indexOf('\n', offset) + 1 || undefined);
}

/** A template's own braces confuse the parser, whose complaint would then hide the cause. */
function explain(source: SourceText, { code, message, pos: [at] }: YAMLError): ManifestError {
  for (const { token, offset } of tokensOf(source.text)) {
    if (token === '{' && /[{%]/.test(source.text.charAt(offset + 1))) return errorAt(source, offset, UNRENDERED);
  }
  const line = lineAround(source.text, at).slice(0, 1000);
  const known = /\{\{.*\}\}/.test(line) ? UNRENDERED : PASTED.find(([pattern]) => pattern.test(line))?.[1];
  if (known) return errorAt(source, at, known);
  const remedy = code === 'TAB_AS_INDENT' ? 'Indent with spaces.' : 'Check the indentation, quotes and brackets here.';
  // The parser notices an unclosed quote or bracket only where it gives up, which can be far below.
  const open = firstUnclosed(source.text);
  const [offset, cause] =
    open && open.end === undefined && open.start <= at
      ? [open.start, `this ${source.text[open.start]} is never closed`]
      : [Math.min(at, source.text.trimEnd().length), message.slice(0, 200)];
  return errorAt(source, offset, `not valid YAML or JSON: ${cause}. ${remedy}`);
}

function endOfBrackets(text: string, start: number): number | undefined {
  let depth = 0;
  for (const { token, offset } of tokensOf(text.slice(start))) {
    if (token === '[' || token === '{') depth++;
    if ((token === ']' || token === '}') && --depth === 0) return start + offset + 1;
  }
  return undefined;
}

/** Finds the first quoted string or bracketed collection that the lexer gave up on. */
function firstUnclosed(text: string): { start: number; end: number | undefined } | undefined {
  const open: number[] = [];
  for (const { token, offset } of tokensOf(text)) {
    if (token === '[' || token === '{') open.push(offset);
    if (token === ']' || token === '}') open.pop();
    if (/^["']/.test(token) && !QUOTED.test(token)) {
      const length = QUOTED.exec(text.slice(offset))?.[0].length;
      return { start: offset, end: length && offset + length };
    }
    if (token === CST.FLOW_END) break;
  }
  return open[0] === undefined ? undefined : { start: open[0], end: endOfBrackets(text, open[0]) };
}

/**
 * kubectl lets quoted strings and bracketed collections continue at any indentation, and charts rely on it. The
 * standard does not. Indenting those lines changes neither the value nor any line number.
 */
function indentContinuation(text: string): string | undefined {
  const { start, end } = firstUnclosed(text) ?? {};
  if (start === undefined || end === undefined) return undefined;
  const column = start - text.slice(0, start).lastIndexOf('\n') - 1;
  const indented = text.slice(start, end).replaceAll('\n', `\n${' '.repeat(Math.min(column, MAX_DEPTH))}`);
  return text.slice(0, start) + indented + text.slice(end);
}

export function parseSyntax({ text: raw, line }: SourceText): Syntax {
  if (isTooLarge(raw)) throw errorAt({ text: raw, line }, 0, TOO_LARGE);
  const lines = raw.replace(/\r\n?/g, '\n').replace(/(?<!\n)$/, '\n');
  // A directive such as %YAML stands before the separator, alone in its piece.
  const original = lines.split('\n').every((each) => /^(%|[ \t]*(#|$))/.test(each)) ? '' : lines;
  let text: string | undefined = original;
  let first: YAMLError | undefined;
  for (let repairs = 0; text !== undefined && repairs <= MAX_REPAIRS; repairs++) {
    const tree = parseDocument(text, OPTIONS);
    // kubectl takes a comment straight after a closing quote or bracket.
    const error = tree.errors.find(({ message }) => !message.startsWith('Comments must be separated'));
    if (!error) return { text, line, tree };
    if (error.code === 'RESOURCE_EXHAUSTION') throw errorAt({ text, line }, error.pos[0], TOO_DEEP);
    first ??= error;
    text = indentContinuation(text);
  }
  throw explain({ text: original, line }, first as YAMLError);
}
