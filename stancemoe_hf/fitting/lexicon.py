"""The built-in word lists. The paper gives only examples, so these are ours; a recipe can name others."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(","))


# Reporting and distancing language, which tells a neutral account from an opinion.
CUE_WORDS = {
    "english": _words(
        """according to, alleged, allegedly, alleges, announced, announces, apparently, argued, argues, asserted,
        cited, claim, claimed, claims, confirmed, confirms, declared, denied, denies, described, estimated, noted,
        officials, quoted, report, reported, reportedly, reporting, reports, said, says, so-called, sources,
        spokesperson, stated, statement, states, suggested, suggests, supposedly, told, warned"""
    ),
    "arabic": _words(
        """قال, وقال, قالت, وقالت, يقول, تقول, صرح, صرحت, تصريح, أعلن, اعلن, أعلنت, اعلنت, تعلن, يعلن, أكد, اكد, وأكد,
        أكدت, يؤكد, تؤكد, أفاد, أفادت, ذكرت, أوضح, أشار, زعم, يزعم, ادعى, يدعي, نفى, تنفي, بحسب, حسب, وفقا, وفق, نقلا,
        مصادر, تقرير, تقارير, بيان, المتحدث"""
    ),
}

CONTRAST_WORDS = {
    "english": _words(
        """but, however, although, though, yet, whereas, while, despite, nevertheless, nonetheless, instead,
        conversely, in contrast, in spite of, on the other hand, on the contrary, even so, that said,
        that being said"""
    ),
    "arabic": _words(
        """لكن, ولكن, لكنه, لكنها, لكنهم, لكني, ولكنه, ولكنها, بل, بس, رغم, برغم, بالرغم, ورغم, بينما, إلا أن, الا ان,
        غير أن, مع ذلك, ومع ذلك, مع أن, مع ان, في حين, بالمقابل, في المقابل, بالعكس, إنما, انما"""
    ),
}
