"""Reading data: tables, text files, pictures, downloads and data sets on the Hub."""
