import { CST, Lexer, parseDocument, type ParsedNode, type YAMLError } from 'yaml';
import { errorAt, type ManifestError, type Source } from './error.js';

/** A parsed document. Ranges refer to this `text`, in which every line ends in a line feed. */
export interface Syntax extends Source {
  root: ParsedNode | null;
}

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

function lineAround(text: string, offset: number): string {
  return text.slice(text.slice(0, offset).lastIndexOf('\n') + 1, text.indexOf('\n', offset) + 1 || undefined);
}

/** A template's own braces confuse the parser, whose complaint would then hide the cause. */
function explain(source: Source, { code, message, pos: [at] }: YAMLError): ManifestError {
  if (code === 'RESOURCE_EXHAUSTION') return errorAt(source, at, TOO_DEEP);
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

function endOfQuoted(text: string, start: number): number | undefined {
  const mark = text[start];
  for (let at = start + 1; at < text.length; at++) {
    if (mark === '"' ? text[at] === '\\' : text.startsWith("''", at)) at++;
    else if (text[at] === mark) return at + 1;
  }
  return undefined;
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
    const end = /^["']/.test(token) ? endOfQuoted(text, offset) : offset;
    if (end === undefined || end > offset + token.length) return { start: offset, end };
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

function parseStrictly(source: Source): { root: ParsedNode | null; error?: YAMLError } {
  try {
    // Under this schema every scalar stays text, to be read in kubectl's dialect afterwards.
    const { contents, errors } = parseDocument(source.text, {
      schema: 'failsafe',
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: 'error',
    });
    // kubectl takes a comment straight after a closing quote or bracket.
    return { root: contents, error: errors.find(({ message }) => !message.startsWith('Comments must be separated')) };
  } catch (error) {
    throw error instanceof RangeError ? errorAt(source, 0, TOO_DEEP) : error;
  }
}

export function parseSyntax({ text: raw, line }: Source): Syntax {
  const original = raw.replace(/\r\n?/g, '\n').replace(/(?<!\n)$/, '\n');
  // A directive such as %YAML stands before the separator, alone in its piece.
  if (original.split('\n').every((each) => /^(%|[ \t]*(#|$))/.test(each))) return { text: original, line, root: null };

  let text: string | undefined = original;
  let first: YAMLError | undefined;
  for (let repairs = 0; text !== undefined && repairs <= MAX_REPAIRS; repairs++) {
    const { root, error } = parseStrictly({ text, line });
    if (!error) return { text, line, root };
    if (error.code === 'RESOURCE_EXHAUSTION') throw explain({ text, line }, error);
    first ??= error;
    text = indentContinuation(text);
  }
  throw explain({ text: original, line }, first as YAMLError);
}
