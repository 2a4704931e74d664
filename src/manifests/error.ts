/** A fault in a manifest, with its cause and remedy. The caller knows the file's name. */
export class ManifestError extends Error {
  constructor(
    readonly line: number,
    message: string,
  ) {
    super(message);
  }
}

export function countLineEnds(text: string): number {
  return text.match(/\r\n?|\n/g)?.length ?? 0;
}

/** A stretch of a file, and the line of the file on which it starts. */
export interface SourceText {
  text: string;
  line: number;
}

export function errorAt({ text, line }: SourceText, offset: number, message: string): ManifestError {
  return new ManifestError(line + countLineEnds(text.slice(0, offset)), message);
}
