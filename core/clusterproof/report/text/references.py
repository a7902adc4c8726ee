"""The bibliography, keyed by the citation as it appears in a methods paragraph."""

# Where no DOI or title is known, the reference gives only what is known.
REFERENCES = {
    "Ashburner et al. 2000": "Ashburner M, Ball CA, Blake JA, et al. (2000). Gene Ontology: tool "
    "for the unification of biology. Nat Genet 25:25–29. doi:10.1038/75556",
    "Benjamini–Hochberg": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. J R Stat Soc B 57:289–300. "
    "doi:10.1111/j.2517-6161.1995.tb02031.x",
    "Blondel et al. 2008": "Blondel VD, Guillaume J-L, Lambiotte R, Lefebvre E (2008). Fast "
    "unfolding of communities in large networks. J Stat Mech 2008:P10008. "
    "doi:10.1088/1742-5468/2008/10/P10008",
    "Efron and Tibshirani 2007": "Efron B, Tibshirani R (2007). On testing the significance of "
    "sets of genes. Ann Appl Stat 1:107–129. doi:10.1214/07-AOAS101",
    "Friedman 1989": "Friedman JH (1989). Regularized discriminant analysis. J Am Stat Assoc "
    "84:165–175. doi:10.1080/01621459.1989.10478752",
    "Gardner 2017": "Gardner J (2017). PhD thesis.",
    "Gene Ontology Consortium 2023": "Gene Ontology Consortium (2023). The Gene Ontology "
    "knowledgebase in 2023. Genetics 224:iyad031. doi:10.1093/genetics/iyad031",
    "Gillespie et al. 2022": "Gillespie M, Jassal B, Stephan R, et al. (2022). The Reactome "
    "pathway knowledgebase 2022. Nucleic Acids Res 50:D687–D692. doi:10.1093/nar/gkab1028",
    "Goeman et al. 2004": "Goeman JJ, van de Geer SA, de Kort F, van Houwelingen HC (2004). A "
    "global test for groups of genes: testing association with a clinical outcome. Bioinformatics "
    "20:93–99. doi:10.1093/bioinformatics/btg382",
    "Hoerl and Kennard 1970": "Hoerl AE, Kennard RW (1970). Ridge regression: biased estimation "
    "for nonorthogonal problems. Technometrics 12:55–67. doi:10.1080/00401706.1970.10488634",
    "Langsrud 2005": "Langsrud Ø (2005). Rotation tests. Stat Comput 15:53–60. "
    "doi:10.1007/s11222-005-4789-5",
    "Liberzon et al. 2015": "Liberzon A, Birger C, Thorvaldsdóttir H, Ghandi M, Mesirov JP, Tamayo "
    "P (2015). The Molecular Signatures Database (MSigDB) hallmark gene set collection. Cell Syst "
    "1:417–425. doi:10.1016/j.cels.2015.12.004",
    "Love et al. 2014": "Love MI, Huber W, Anders S (2014). Moderated estimation of fold change "
    "and dispersion for RNA-seq data with DESeq2. Genome Biol 15:550. "
    "doi:10.1186/s13059-014-0550-8",
    "PyDESeq2": "Muzellec B, Teleńczuk M, Cabeli V, Andreux M (2023). PyDESeq2: a python package "
    "for bulk RNA-seq differential expression analysis. Bioinformatics 39:btad547. "
    "doi:10.1093/bioinformatics/btad547",
    "Phipson et al. 2022": "Phipson B, Sim CB, Porrello ER, Hewitt AW, Powell J, Oshlack A (2022). "
    "propeller: testing for differences in cell type proportions in single cell data. "
    "Bioinformatics 38:4720–4726. doi:10.1093/bioinformatics/btac582",
    "Platt 1999": "Platt JC (1999). Probabilistic outputs for support vector machines and "
    "comparisons to regularized likelihood methods. In: Advances in Large Margin Classifiers, "
    "MIT Press, 61–74.",
    "Rosenberg and Hirschberg 2007": "Rosenberg A, Hirschberg J (2007). V-measure: a conditional "
    "entropy-based external cluster evaluation measure. Proc EMNLP-CoNLL, 410–420. "
    "ACL Anthology D07-1043",
    "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
    "differential expression in microarray experiments. Stat Appl Genet Mol Biol 3:3. "
    "doi:10.2202/1544-6115.1027",
    "Soneson et al. 2015": "Soneson C, Love MI, Robinson MD (2015). Differential analyses for "
    "RNA-seq: transcript-level estimates improve gene-level inferences. F1000Research 4:1521. "
    "doi:10.12688/f1000research.7563.1",
    "Squair et al. 2021": "Squair JW, Gautier M, Kathe C, et al. (2021). Confronting false "
    "discoveries in single-cell differential expression. Nat Commun 12:5692. "
    "doi:10.1038/s41467-021-25960-2",
    "Stamm et al. 2019": "Stamm K, Tomita-Mitchell A, Bozdag S (2019). GSEPD: a Bioconductor "
    "package for RNA-seq gene set enrichment and projection display. BMC Bioinformatics 20:115. "
    "doi:10.1186/s12859-019-2697-5",
    "Stephens 2017": "Stephens M (2017). False discovery rates: a new deal. Biostatistics "
    "18:275–294. doi:10.1093/biostatistics/kxw041",
    "Traag et al. 2019": "Traag VA, Waltman L, van Eck NJ (2019). From Louvain to Leiden: "
    "guaranteeing well-connected communities. Sci Rep 9:5233. doi:10.1038/s41598-019-41695-z",
    "Ward 1963": "Ward JH (1963). Hierarchical grouping to optimize an objective function. J Am "
    "Stat Assoc 58:236–244. doi:10.1080/01621459.1963.10500845",
    "Wilson 1927": "Wilson EB (1927). Probable inference, the law of succession, and statistical "
    "inference. J Am Stat Assoc 22:209–212. doi:10.1080/01621459.1927.10502953",
    "Yates et al. 2021": "Yates B, Gray KA, Jones TEM, Bruford EA (2021). Updates to HCOP: the "
    "HGNC comparison of orthology predictions tool. Brief Bioinform 22:bbab155. "
    "doi:10.1093/bib/bbab155",
    "Young et al. 2010": "Young MD, Wakefield MJ, Smyth GK, Oshlack A (2010). Gene ontology "
    "analysis for RNA-seq: accounting for selection bias. Genome Biol 11:R14. "
    "doi:10.1186/gb-2010-11-2-r14",
}


def find_references(methods: str) -> list[str]:
    """List the references that the text `methods` cites."""
    return [reference for citation, reference in REFERENCES.items() if citation in methods]
